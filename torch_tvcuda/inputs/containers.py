"""The dicts, lists and tuples of which samples are made."""

from typing import Any


def entries(container: Any) -> list[tuple[Any, Any]]:
    return list(container.items() if isinstance(container, dict) else enumerate(container))


def rebuilt(container: Any, parts: list[Any]) -> Any:
    if isinstance(container, dict):
        result = container.copy()
        result.update(zip(container, parts))
        return result
    return type(container)(*parts) if hasattr(container, "_fields") else type(container)(parts)


def alike_containers(values: list[Any]) -> bool:
    first = values[0] if values else None
    if isinstance(first, dict):
        return all(isinstance(value, dict) and value.keys() == first.keys() for value in values)
    return isinstance(first, (list, tuple)) and all(
        isinstance(value, (list, tuple)) and len(value) == len(first) for value in values
    )
