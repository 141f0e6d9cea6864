"""Makes the ImageNet-like, 1080p and 12 MP JPEG files that from_files.py reads, from real photographs.

    apt-get download lomiri-wallpapers-16.04 && dpkg -x lomiri-wallpapers-16.04*.deb PHOTOS
    python jpeg_corpus.py PHOTOS OUT

The wallpapers are by the photographers in their names, under CC0, CC BY and CC BY-SA. The small files also take four
of scikit-image's samples, and are sharpened until they are as large as ImageNet's.
"""

import argparse
import random
from pathlib import Path
from typing import Any

import skimage
from PIL import Image, ImageFilter, ImageOps

WALLPAPERS = ["seeding", "aitzgorri", "Bridge", "Dragonfly", "free", "friends", "greentock", "life", "picosdeeuropa"]
WALLPAPERS += ["sunset", "Wine", "Picture_0B"]
SAMPLES = ["astronaut.png", "coffee.png", "chelsea.png", "motorcycle_left.png"]
SIZES = [(500, 375)] * 4 + [(500, 333), (375, 500)]


def make(photos: Path, out: Path, seed: int) -> None:
    choose, lanczos = random.Random(seed), Image.Resampling.LANCZOS
    large = [Image.open(next(photos.rglob(f"{name}_by*.jpg"))).convert("RGB") for name in WALLPAPERS]
    samples = [Image.open(Path(skimage.__file__).parent / "data" / name).convert("RGB") for name in SAMPLES]

    def save(group: str, number: int, image: Image.Image, **options: Any) -> None:
        (out / group / "0").mkdir(parents=True, exist_ok=True)
        image.save(out / group / "0" / f"{number:02}.jpg", **options)

    for number, photo in enumerate(large + samples):
        small = ImageOps.fit(photo, choose.choice(SIZES), lanczos).filter(ImageFilter.UnsharpMask(0.8, 80, 0))
        # Half have their own Huffman tables, so that no decoder gains by knowing the standard ones.
        save("444", number, small, quality=96, subsampling=0, optimize=number % 2 == 0)
        save("420", number, small, quality=choose.randint(90, 96), subsampling=2, optimize=number % 2 == 0)
    for number, photo in enumerate(large[:6]):
        save("1080p", number, ImageOps.fit(photo, (1920, 1080), lanczos), quality=90, subsampling=2)
    for number, photo in enumerate([large[0], large[3], large[9]]):
        save("12mp", number, ImageOps.fit(photo, (4000, 3000), lanczos), quality=94, subsampling=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    make(**vars(parser.parse_args()))
