"""Compiling a loop over small arrays into one piece of machine code.

On a CPU, XLA runs each fused operation as a task of its own. With a few environments, starting
those tasks takes most of a rollout's time. XLA has a way round that, which it takes by itself only
for the very smallest loops, and which cannot call out to a library.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend import core

from poise.core.compiling import FOR_RIGS, on_cpu

TUNING = {
    **FOR_RIGS,
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_multi_thread_eigen": False,
}
"""For the compiler, around `in_one_kernel`: it writes its own matrix products."""

_PLAIN = """
abs acos acosh add add_any and argmax argmin asin asinh atan atan2 atanh axis_index
bitcast_convert_type broadcast_in_dim cbrt ceil clamp closed_call concatenate cond
convert_element_type copy cos cosh custom_jvp_call div dot_general dynamic_slice
dynamic_update_slice eq erf erf_inv exp exp2 expm1 floor gather ge gt integer_pow iota is_finite
jit le log log1p logistic lt max min mul ne neg not optimization_barrier or pad pow reduce_and
reduce_max reduce_min reduce_or reduce_prod reduce_sum rem reshape rev round rsqrt scan select_n
shift_left shift_right_arithmetic shift_right_logical sign sin sinh slice split sqrt square
squeeze stack stop_gradient sub tan tanh tile transpose unstack while xor
"""
"""Operations that need no library. Sorting, scattering, solving and callbacks all do."""


def pays(rows: int, width: int) -> bool:
    """Whether to use one kernel for a loop that multiplies `rows` vectors by matrices this wide.

    With more rows it gains nothing, and XLA writes a wider product as three naive loops.
    """
    return rows <= 16 and width <= 128 and on_cpu()


def _is_plain(jaxpr: core.Jaxpr) -> bool:
    used = {equation.primitive.name for equation in jaxpr.eqns}
    return used <= set(_PLAIN.split()) and all(map(_is_plain, core.subjaxprs(jaxpr)))


def in_one_kernel(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function from code compiled with `TUNING`: as one kernel, if it can be one."""
    function = jax.jit(function)
    found = function(*arguments)
    if not _is_plain(function.trace(*arguments).jaxpr.jaxpr):
        return found
    return set_xla_metadata(found, xla_cpu_small_call="true", inlineable="false")
