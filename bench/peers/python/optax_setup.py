"""Sets JAX up."""

import jax
import optax


def about() -> dict[str, list[str]]:
    return {"Libraries": [f"Optax {optax.__version__} on JAX {jax.__version__}"]}


def set_threads(threads: int) -> None:
    """XLA's threads are fixed when the process starts, so each count has its own process."""
