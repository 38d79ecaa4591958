"""The primitives of `lanes` for the CPU, where a pack is one of LLVM's vectors."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpusel.kernels.lanes import LANES

_DOUBLE = ir.DoubleType()
_VECTOR = ir.VectorType(_DOUBLE, LANES)
_INDEX = ir.IntType(32)


class PackType(types.Type):
    def __init__(self) -> None:
        super().__init__("Pack")


_PACK = PackType()


@register_model(PackType)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _indices(values: Any) -> ir.Constant:
    return ir.Constant(ir.VectorType(_INDEX, LANES), [ir.Constant(_INDEX, v) for v in values])


def _as_pack(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _PACK:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(ir.Constant(_VECTOR, None), number, ir.Constant(_INDEX, 0))
    return builder.shuffle_vector(first, first, _indices([0] * LANES))


def _on_packs(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code for a function of packs, in which a number stands for a pack of its copies."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(signature.args, arguments, strict=True)
        return emit(builder, *(_as_pack(context, builder, *pair) for pair in pairs))

    return generate


def _add_operator(symbol: Any, instruction: str) -> None:
    @type_callable(symbol)
    def _(context: Any) -> Any:
        return lambda a, b: _PACK if _PACK in (a, b) else None

    generate = _on_packs(
        lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])
    )
    for kinds in ((PackType, PackType), (PackType, types.Float), (types.Float, PackType)):
        lower_builtin(symbol, *kinds)(generate)


_add_operator(operator.add, "fadd")
_add_operator(operator.sub, "fsub")
_add_operator(operator.mul, "fmul")
_add_operator(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, arguments: Any, target: Any) -> Any:
    """Where a[i, k] is, without the check for negative indices."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = [context.cast(builder, arguments[n], signature.args[n], types.intp) for n in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, signature.args[0], array, index)
    return builder.bitcast(pointer, target.as_pointer())


def _select_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _built_in(name: str, pack: Any) -> Callable[..., Any]:
    """Code for one of LLVM's functions of a pack or a number."""
    kind, suffix = (_VECTOR, f"v{LANES}f64") if pack == _PACK else (_DOUBLE, "f64")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        declared = ir.FunctionType(kind, [kind])
        function = cgutils.get_or_insert_function(builder.module, declared, f"llvm.{name}.{suffix}")
        return builder.call(function, arguments)

    return generate


def _fold(builder: Any, pack: Any, combine: Callable[[Any, Any], Any]) -> Any:
    half = LANES // 2
    while half:
        partner = builder.shuffle_vector(pack, pack, _indices(n ^ half for n in range(LANES)))
        pack, half = combine(pack, partner), half // 2
    return builder.extract_element(pack, ir.Constant(_INDEX, 0))


@intrinsic
def lane(typing: Any) -> Any:
    return types.int64(), lambda context, *_: context.get_constant(types.int64, 0)


@intrinsic
def sync(typing: Any) -> Any:
    return types.none(), lambda context, *_: context.get_dummy_value()


@intrinsic
def load(typing: Any, a: Any, i: Any, k: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, _VECTOR)
        return builder.load(address, align=8, typ=_VECTOR)

    return _PACK(a, i, k), generate


@intrinsic
def at(typing: Any, a: Any, i: Any, k: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, _DOUBLE), typ=_DOUBLE)

    return types.float64(a, i, k), generate


@intrinsic
def store(typing: Any, a: Any, i: Any, k: Any, pack: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = _as_pack(context, builder, signature.args[3], arguments[3])
        builder.store(value, _address(context, builder, signature, arguments, _VECTOR), align=8)
        return context.get_dummy_value()

    return types.none(a, i, k, pack), generate


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    return _PACK(number), _on_packs(lambda builder, pack: pack)


@intrinsic
def position(typing: Any, k: Any) -> Any:
    steps = ir.Constant(_VECTOR, [ir.Constant(_DOUBLE, float(n)) for n in range(LANES)])
    return _PACK(k), _on_packs(lambda builder, start: builder.fadd(start, steps))


@intrinsic
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return _PACK(a, b, then, otherwise), _on_packs(_select_less)


@intrinsic
def greater(typing: Any, a: Any, b: Any) -> Any:
    return _PACK(a, b), _on_packs(lambda builder, a, b: _select_less(builder, a, b, b, a))


@intrinsic
def lesser(typing: Any, a: Any, b: Any) -> Any:
    return _PACK(a, b), _on_packs(lambda builder, a, b: _select_less(builder, b, a, b, a))


@intrinsic
def root(typing: Any, pack: Any) -> Any:
    return pack(pack), _built_in("sqrt", pack)


@intrinsic
def magnitude(typing: Any, pack: Any) -> Any:
    return pack(pack), _built_in("fabs", pack)


@intrinsic
def lane_sum(typing: Any, pack: Any) -> Any:
    return types.float64(pack), _on_packs(lambda builder, pack: _fold(builder, pack, builder.fadd))


@intrinsic
def lane_max(typing: Any, pack: Any) -> Any:
    def emit(builder: Any, pack: Any) -> Any:
        return _fold(builder, pack, lambda a, b: _select_less(builder, a, b, b, a))

    return types.float64(pack), _on_packs(emit)


PRIMITIVES = {
    "lane": lane,
    "sync": sync,
    "load": load,
    "at": at,
    "store": store,
    "spread": spread,
    "position": position,
    "if_less": if_less,
    "greater": greater,
    "lesser": lesser,
    "root": root,
    "magnitude": magnitude,
    "lane_sum": lane_sum,
    "lane_max": lane_max,
}
