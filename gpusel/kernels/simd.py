"""The primitives of `lanes` for the CPU, where a pack is one of LLVM's vectors of LANES numbers.

Each primitive is one of numba's intrinsics. numba calls it with the types of a call's arguments,
and gets the call's signature and a generator. It then calls the generator with the arguments' LLVM
values, to emit the instructions in place.

An intrinsic's first parameter, `typing`, is numba's typing context, which none here needs. A
signature is written as result(arguments), so `_PACK(a, i, k)` takes those three types and gives a
pack. A generator gets numba's `context`, the `builder` that emits LLVM's instructions, the call's
`signature` and the values of its `arguments`.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpusel.kernels.lanes import LANES

Values: TypeAlias = Sequence[ir.Value]
Generator: TypeAlias = Callable[[BaseContext, ir.IRBuilder, Signature, Values], ir.Value]
Intrinsic: TypeAlias = tuple[Signature, Generator]

_DOUBLE = ir.DoubleType()
_VECTOR = ir.VectorType(_DOUBLE, LANES)
_INDEX = ir.IntType(32)


class PackType(types.Type):
    """numba's type for a pack, by which it tells a pack from a number in a kernel's source."""

    def __init__(self) -> None:
        """Make numba's type for a pack of numbers, with the name that its messages show."""
        super().__init__("Pack")


_PACK = PackType()


@register_model(PackType)
class _PackModel(models.PrimitiveModel):
    """numba's data model for a pack, which says how LLVM code represents one."""

    def __init__(self, manager: object, kind: PackType) -> None:
        """Tell numba to hold a pack as one LLVM vector, which can live in a SIMD register.

        numba calls this with its `manager` of data models, and with the pack's type as `kind`.
        """
        super().__init__(manager, kind, _VECTOR)


def _indices(lanes: Iterable[int]) -> ir.Constant:
    """The constant that tells LLVM's shuffle which lane of a pack to put in each lane.

    Lane i of the result comes from the lane that is the i-th of `lanes`.
    """
    return ir.Constant(ir.VectorType(_INDEX, LANES), [ir.Constant(_INDEX, n) for n in lanes])


def _as_pack(
    context: BaseContext, builder: ir.IRBuilder, kind: types.Type, value: ir.Value
) -> ir.Value:
    """Emit the code that copies a number into every lane of a pack. A pack stays as it is.

    `kind` is numba's type of `value`, which tells which of the two it is.
    """
    if kind == _PACK:
        return value
    number = context.cast(builder, value, kind, types.float64)
    in_lane_0 = builder.insert_element(ir.Constant(_VECTOR, None), number, ir.Constant(_INDEX, 0))
    # The shuffle copies lane 0 to every lane.
    return builder.shuffle_vector(in_lane_0, in_lane_0, _indices([0] * LANES))


def _on_packs(emit: Callable[..., ir.Value]) -> Generator:
    """Make the generator of a primitive whose arguments may be either packs or plain numbers.

    `emit(builder, *packs)` emits the primitive's instructions, and is given only packs.
    """

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        """Turn each argument that is a number into a pack of its copies, and emit the operation."""
        packs = [
            _as_pack(context, builder, kind, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        return emit(builder, *packs)

    return generate


def _add_operator(symbol: Callable[..., object], instruction: str) -> None:
    """Teach numba an arithmetic operator on packs, as the LLVM `instruction` on all lanes at once.

    One side may be a number. LLVM may fuse a product with a sum.

    `symbol` is the operator's function, such as `operator.add`.
    """

    @type_callable(symbol)
    def result_type(context: object) -> Callable[[types.Type, types.Type], PackType | None]:
        """Tell numba that the operator gives a pack if either side is one.

        numba calls the returned function with the types of the two sides. None leaves the operator
        to numba's own definitions.
        """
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


def _address(
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: Signature,
    arguments: Values,
    target: ir.Type,
) -> ir.Value:
    """Emit the address of a[i, k], for a primitive whose first three arguments are a, i and k.

    It points to a `target`, which is a number or a pack. Negative indices are not wrapped around.
    """
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    # The arguments 1 and 2 are i and k, which may be integers of any width.
    index = [context.cast(builder, arguments[n], signature.args[n], types.intp) for n in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, target.as_pointer())


def _select_less(
    builder: ir.IRBuilder, a: ir.Value, b: ir.Value, then: ir.Value, otherwise: ir.Value
) -> ir.Value:
    """Emit `then if a < b else otherwise` for each lane of these packs. NaN gives `otherwise`."""
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _built_in(name: str, argument: types.Type) -> Generator:
    """Make the generator of a call of LLVM's own function `name`, such as sqrt or fabs.

    `argument` is numba's type of its one argument, which is a pack or a number.
    """
    is_pack = argument == _PACK
    kind = _VECTOR if is_pack else _DOUBLE
    suffix = f"v{LANES}f64" if is_pack else "f64"

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        """Declare LLVM's function, such as llvm.sqrt.f64, and emit a call of it."""
        declared = ir.FunctionType(kind, [kind])
        function = cgutils.get_or_insert_function(builder.module, declared, f"llvm.{name}.{suffix}")
        return builder.call(function, arguments)

    return generate


def _fold(
    builder: ir.IRBuilder, pack: ir.Value, combine: Callable[[ir.Value, ir.Value], ir.Value]
) -> ir.Value:
    """Emit the code that combines all lanes of a pack into one number, such as their sum.

    Each round combines every lane with the one at half the previous distance.

    `combine` emits the operation on two packs. In the end every lane has the result.
    """
    distance = LANES // 2
    while distance > 0:
        # Lane n ^ distance is the one whose number differs from n in that one bit.
        partners = builder.shuffle_vector(pack, pack, _indices(n ^ distance for n in range(LANES)))
        pack = combine(pack, partners)
        distance //= 2
    return builder.extract_element(pack, ir.Constant(_INDEX, 0))


@intrinsic
def lane(typing: object) -> Intrinsic:
    """`lanes.lane` on the CPU: the constant 0, since one thread has all the lanes."""
    return types.int64(), lambda context, *_: context.get_constant(types.int64, 0)


@intrinsic
def sync(typing: object) -> Intrinsic:
    """`lanes.sync` on the CPU: no instruction, since there is no other thread to wait for."""
    return types.none(), lambda context, *_: context.get_dummy_value()


@intrinsic
def load(typing: object, a: types.Array, i: types.Integer, k: types.Integer) -> Intrinsic:
    """`lanes.load` on the CPU: one vector load of the pack that starts at a[i, k]."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        """Emit the load of a pack. It may start at any number, so it is aligned only to 8 bytes."""
        address = _address(context, builder, signature, arguments, _VECTOR)
        return builder.load(address, align=8, typ=_VECTOR)

    return _PACK(a, i, k), generate


@intrinsic
def at(typing: object, a: types.Array, i: types.Integer, k: types.Integer) -> Intrinsic:
    """`lanes.at` on the CPU: the number a[i, k], without numba's test for a negative index."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        """Emit the load of the single number a[i, k]."""
        address = _address(context, builder, signature, arguments, _DOUBLE)
        return builder.load(address, typ=_DOUBLE)

    return types.float64(a, i, k), generate


@intrinsic
def store(
    typing: object, a: types.Array, i: types.Integer, k: types.Integer, pack: types.Type
) -> Intrinsic:
    """`lanes.store` on the CPU: one vector store of a pack, from a[i, k] on."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        """Emit the store of a pack at a[i, k]. A number is stored in every lane."""
        value = _as_pack(context, builder, signature.args[3], arguments[3])
        address = _address(context, builder, signature, arguments, _VECTOR)
        builder.store(value, address, align=8)
        return context.get_dummy_value()

    return types.none(a, i, k, pack), generate


@intrinsic
def spread(typing: object, number: types.Type) -> Intrinsic:
    """`lanes.spread` on the CPU: a pack of a number's copies, which `_on_packs` makes by itself."""
    return _PACK(number), _on_packs(lambda builder, pack: pack)


@intrinsic
def position(typing: object, k: types.Integer) -> Intrinsic:
    """`lanes.position` on the CPU: the pack k, k + 1, …, which is each lane's index in its row."""
    offsets = ir.Constant(_VECTOR, [ir.Constant(_DOUBLE, float(n)) for n in range(LANES)])
    return _PACK(k), _on_packs(lambda builder, start: builder.fadd(start, offsets))


@intrinsic
def if_less(
    typing: object, a: types.Type, b: types.Type, then: types.Type, otherwise: types.Type
) -> Intrinsic:
    """`lanes.if_less` on the CPU: `then if a < b else otherwise` in each lane, with no jump."""
    return _PACK(a, b, then, otherwise), _on_packs(_select_less)


@intrinsic
def greater(typing: object, a: types.Type, b: types.Type) -> Intrinsic:
    """`lanes.greater` on the CPU: `b if a < b else a` in each lane, so a NaN in `b` is ignored."""
    return _PACK(a, b), _on_packs(lambda builder, a, b: _select_less(builder, a, b, b, a))


@intrinsic
def lesser(typing: object, a: types.Type, b: types.Type) -> Intrinsic:
    """`lanes.lesser` on the CPU: `b if b < a else a` in each lane, so a NaN in `b` is ignored."""
    return _PACK(a, b), _on_packs(lambda builder, a, b: _select_less(builder, b, a, b, a))


@intrinsic
def root(typing: object, pack: types.Type) -> Intrinsic:
    """`lanes.root` on the CPU: the square root of a number, or of each lane of a pack."""
    return pack(pack), _built_in("sqrt", pack)  # the result has the argument's type


@intrinsic
def magnitude(typing: object, pack: types.Type) -> Intrinsic:
    """`lanes.magnitude` on the CPU: the absolute value of a number, or of each lane of a pack."""
    return pack(pack), _built_in("fabs", pack)  # the result has the argument's type


@intrinsic
def lane_sum(typing: object, pack: types.Type) -> Intrinsic:
    """`lanes.lane_sum` on the CPU: the sum of a pack's lanes, as one number."""
    return types.float64(pack), _on_packs(lambda builder, pack: _fold(builder, pack, builder.fadd))


@intrinsic
def lane_max(typing: object, pack: types.Type) -> Intrinsic:
    """`lanes.lane_max` on the CPU: the largest of a pack's lanes, as one number."""

    def emit(builder: ir.IRBuilder, pack: ir.Value) -> ir.Value:
        """Emit the maximum over a pack's lanes, by keeping the greater of two in each round."""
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
