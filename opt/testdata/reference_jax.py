"""Takes the expected values of the rules that PyTorch lacks from Optax and Keras.

    KERAS_BACKEND=jax python reference_jax.py > reference_jax.json

cases.py describes the runs.
"""

import json
import sys

import jax
import jax.numpy as jnp
import keras
import numpy as np
import optax

from cases import Case, Record, listing

FTRL_OPTIONS = dict(
    initial_accumulator_value=0.5,
    beta=1.0,
    l1_regularization_strength=1.5,
    l2_regularization_strength=0.25,
    l2_shrinkage_regularization_strength=0.125,
)

# Keras holds the learning rate in float32, so FTRL's are ones which that holds exactly.
CASES = [
    Case("lamb", "lamb", {}, 0.01),
    Case("lamb options", "lamb", dict(b1=0.8, b2=0.9, eps=0.1, weight_decay=0.3), 0.02, ramp=True),
    Case("ftrl", "ftrl", {}, 0.125),
    Case("ftrl options", "ftrl", FTRL_OPTIONS, 0.25, ramp=True),
    Case("schedule-free", "schedule-free", {}, 0.01),
    Case("schedule-free options", "schedule-free", dict(b1=0.75, b2=0.9, eps=0.1, weight_decay=0.3, weight_lr_power=1.5), 0.05, ramp=True),
    Case("sparse schedule-free", "schedule-free", dict(weight_decay=0.1), 0.01, sparse=True),
]


def dense_gradient(case: Case, step: int, w: np.ndarray) -> np.ndarray:
    index, values = case.gradient(step, w)
    if index is None:
        return values
    dense = np.zeros_like(w)
    np.add.at(dense, index, values)
    return dense


def run_optax(case: Case, bits: int) -> Record:
    make = {"lamb": optax.lamb, "schedule-free": optax.contrib.schedule_free_adamw}[case.rule]
    w = jnp.asarray(case.start(bits))
    state, record = make(case.lr, **case.options).init(w), Record()
    for step, lr in case.steps():
        update, state = make(lr, **case.options).update(dense_gradient(case, step, np.asarray(w)), state, w)
        w = optax.apply_updates(w, update)
        average = np.asarray(optax.contrib.schedule_free_eval_params(state, w)) if case.rule == "schedule-free" else None
        record.add(step, np.asarray(w), average)
    return record


def run_keras(case: Case, bits: int) -> Record:
    keras.config.set_floatx(f"float{bits}")
    w = keras.Variable(case.start(bits), dtype=f"float{bits}")
    optimizer, record = keras.optimizers.Ftrl(case.lr, **case.options), Record()
    for step, lr in case.steps():
        optimizer.learning_rate = lr
        optimizer.apply([jnp.asarray(dense_gradient(case, step, w.numpy()))], [w])
        record.add(step, w.numpy())
    return record


def run(case: Case, bits: int) -> Record:
    jax.config.update("jax_enable_x64", bits == 64)
    return (run_keras if case.rule == "ftrl" else run_optax)(case, bits)


def main() -> None:
    versions = [f'"{package.__name__}": {json.dumps(package.__version__)}' for package in (optax, keras)]
    sys.stdout.write("{\n" + ",\n".join([*versions, listing(CASES, run)]) + "\n}\n")


main()
