// Runs every CPU family on seeded jobs, and decodes the files that are named. Prints a hash of each
// result.
#include <cstdio>
#include <fstream>
#include <iterator>
#include <random>
#include <string_view>

#include "cpu/portable.cpp"

using namespace tvcuda;

namespace {

using Memory = std::vector<uint8_t>;

void print(const char* family, int seed, const Memory& bytes) {
  uint64_t hash = 0;
  for (const uint8_t byte : bytes) hash = (hash + byte + 1) * 0x9e3779b97f4a7c15;
  printf("%s %d %lx\n", family, seed, hash);
}

// The compilers may work out arguments in any order, so no call has two draws among them.
template <class FamilyJob>
class Case {
 public:
  FamilyJob job{};
  int source_height, source_width;

  Case(int seed, bool takes_floats, bool resizes) : seed_(seed), random_(seed) {
    job.count = 1, job.target_channels = job.channels = between(0, 3) ? 3 : 1;
    job.height = source_height = between(8, 90), job.width = source_width = between(8, 150);
    if (resizes) job.height = between(1, 90), job.width = between(1, 150);
    const Dtype dtype = takes_floats && between(0, 1) ? Dtype(between(1, 3)) : Dtype::UInt8;
    describe(job.source, source_, dtype, source_height, source_width);
    with_type(dtype, [&]<class T>(T) {
      for (size_t i = 0; i < source_.size() / sizeof(T); ++i) {
        const float level = between(0, 255);
        reinterpret_cast<Storage<T>*>(source_.data())[i] =
            encode<T>(sizeof(T) == 1 ? level : level / 255);
      }
    });
    job.modes.images_per_row = job.windows.images_per_row = job.parameters.images_per_row = 1;
    job.programs.images_per_row = 1, job.step_fields = 4;
    set(job.fills, {0});
  }

  int between(int low, int high) { return low + random_() % (high - low + 1); }
  float near(float centre, float reach) { return centre + reach * between(-1000, 1000) / 1000; }

  template <class T, int kCapacity>
  static void set(Rows<T, kCapacity>& rows, std::initializer_list<std::type_identity_t<T>> values) {
    std::ranges::copy(values, rows.values.embedded);
    rows.images_per_row = 1, rows.fields = values.size();
  }

  void set_resize() {
    set(job.windows, {0, source_height, 0, 0, 0, source_width, 0, 0, 1, source_height, job.height,
                      0, 0, source_width, job.width, 0, between(0, 1)});
  }

  void add_step(Opcode opcode, Dtype dtype, float first, float second = 0) {
    const std::array step{float(opcode), float(dtype), first, second};
    std::ranges::copy(step, job.programs.values.embedded + 4 * job.steps);
    job.programs.fields = 4 * ++job.steps;
  }

  void run(const char* family) {
    constexpr Opcode kSteps[] = {Opcode::Brightness, Opcode::Gamma,      Opcode::Invert,
                                 Opcode::Solarize,   Opcode::Saturation, Opcode::Hue,
                                 Opcode::Grey,       Opcode::PillowHue};
    Dtype dtype = job.source.dtype;
    for (int count = between(0, 2); count > 0; --count) {
      const Opcode opcode = kSteps[between(0, job.channels == 1       ? 3
                                              : dtype == Dtype::UInt8 ? 7
                                                                      : 6)];
      add_step(opcode, dtype, near(0.3f, 0.2f) * (opcode == Opcode::PillowHue ? 0 : 1), 0.7f);
    }
    if (dtype == Dtype::UInt8 && between(0, 1))
      add_step(Opcode::Divide, dtype = Dtype(between(1, 3)), 255, 255);
    describe(job.target, target_, dtype, job.height, job.width);
    std::get<cpu::Kernel<FamilyJob>>(cpu::kPortable)(job, 0, 0, job.height);
    // Arm and x86 give a new NaN opposite signs.
    with_type(dtype, [&]<class T>(T) {
      auto* const values = reinterpret_cast<Storage<T>*>(target_.data());
      for (size_t i = 0; i < target_.size() / sizeof(T); ++i) {
        if (std::isnan(tvcuda::decode<T, float>(values[i]))) values[i] = 1;
      }
    });
    print(family, seed_, target_);
  }

 private:
  void describe(Images& images, Memory& memory, Dtype dtype, int height, int width) {
    const int64_t size = size_of(dtype), pixel = between(0, 1) ? size * job.channels : size;
    memory.resize(size * job.channels * height * width);
    uint8_t* const data = memory.data();
    images.descriptors.embedded[0].first = {
        data,          pixel > size ? size : size * height * width,
        pixel * width, pixel,
        height,        width,
        data,          data + memory.size()};
    images.frames = 1, images.dtype = dtype;
  }

  int seed_;
  std::mt19937 random_;
  Memory source_, target_;
};

void run_families(int seed) {
  {
    Case<Job> own(seed, true, true);
    own.set(own.job.windows, {0, own.source_height, -3, own.between(0, 1), 0, own.source_width, -5,
                              own.between(0, 1), own.between(0, 4)});
    own.run("gather");
  }
  Case<Job>(seed, true, false).run("pixel");
  {
    Case<ResampleJob> own(seed, true, true);
    own.job.filter = Filter(own.between(0, 8)),
    own.job.fixed_point = own.between(0, 1) && own.job.filter != Filter::BilinearAtOnce;
    own.set_resize(), own.run("resample");
  }
  {
    Case<PillowResampleJob> own(seed, false, true);
    own.job.filter = Filter(own.between(5, 7));
    own.set_resize(), own.run("pillow_resample");
  }
  {
    Case<ReduceJob> own(seed, true, false);
    own.job.reduction = Reduction(own.between(1, 3));
    constexpr Opcode kUsers[] = {Opcode::Contrast, Opcode::SubtractMinimum, Opcode::Equalize};
    own.add_step(kUsers[int(own.job.reduction) - 1], own.job.source.dtype, 0.7f, 0.3f);
    own.run("reduce");
  }
  {
    Case<BlurJob> own(seed, true, false);
    own.job.y_radius = own.between(0, 7), own.job.x_radius = own.between(0, 7);
    own.set(own.job.parameters, {own.near(2, 1), own.near(2, 1)}), own.run("blur");
  }
  {
    Case<BoxBlurJob> own(seed, false, false);
    own.job.down = own.job.across = pillow::BoxFilter::for_sigma(own.near(3, 2.9f));
    own.run("box_blur");
  }
  {
    Case<SharpenJob> own(seed, true, false);
    own.set(own.job.parameters, {own.near(0, 1)}), own.run("sharpen");
  }
  {
    Case<WarpJob> own(seed, true, true);
    own.job.filter = own.between(0, 1) ? Filter::Bilinear : Filter::Nearest,
    own.job.has_fill = seed % 2;
    own.set(own.job.parameters, {own.near(1, 0.3f), own.near(0, 0.5f), own.near(0, 9),
                                 own.near(0, 0.5f), own.near(1, 0.3f), own.near(0, 9), 0, 0});
    own.job.parameters.fields = kWarpFields, own.run("warp");
  }
  {
    Case<PillowWarpJob> own(seed, false, true);
    const double matrix[] = {
        own.near(1, 0.3f), own.near(0, 0.5f), own.near(0, 9),      own.near(0, 0.5f),
        own.near(1, 0.3f), own.near(0, 9),    own.near(0, 0.001f), 0};
    own.job.projection = Projection(seed % 2),
    own.job.filter = seed % 3 ? Filter(2 + seed % 3) : Filter::Nearest;
    own.job.parameters = {{reinterpret_cast<const float*>(matrix)}, 1, pillow::kMatrixFields};
    own.run("pillow_warp");
  }
  {
    Case<NoiseJob> own(seed, true, false);
    const std::vector<float> noise(3 * 90 * 150, 0.37f);
    uint8_t* const data = (uint8_t*)noise.data();
    own.job.noise = {{nullptr,
                      {{{data, 4 * 90 * 150, 4 * 150, 4, own.job.height, own.job.width, data,
                         data + 4 * noise.size()}}}},
                     1,
                     Dtype::Float32};
    own.set(own.job.parameters, {own.near(0, 0.1f), own.near(0.2f, 0.1f), 1}), own.run("add_noise");
  }
  {
    Case<JpegJob> own(seed, false, false);
    own.set(own.job.parameters, {float(own.between(1, 100))}), own.run("compress");
  }
  {
    Case<MeasureJob> own(seed, true, false);
    Moments moments[3];
    own.job.partials = moments;
    std::get<cpu::Kernel<MeasureJob>>(cpu::kPortable)(own.job, 0, 0, own.job.height);
    printf("measure %d %a %a %a\n", seed, moments[0].sum, moments[0].low, moments[0].high);
  }
}

void decode(const char* path, int seed) {
  std::ifstream stream(path, std::ios::binary);
  const Memory file(std::istreambuf_iterator<char>(stream), {});
  const cpu::JpegShape shape = std::get<cpu::Inspect>(cpu::kPortable)(file.data(), file.size());
  const int top = seed % shape.height, left = seed % shape.width, channels = 3 + seed % 2;
  Memory pixels(channels * (shape.height - top) * (shape.width - left));
  const cpu::JpegRegion region{file.data(), int64_t(file.size()), pixels.data(),     channels, top,
                               left,        shape.height - top,   shape.width - left};
  print(std::get<cpu::Decode>(cpu::kPortable)(region) ? "decode" : "irregular", seed, pixels);
}

}  // namespace

int main(int count, char** paths) {
  for (int seed = 0; seed < 150; ++seed) run_families(seed);
  for (int i = 1; i < count; ++i) decode(paths[i], i);
}
