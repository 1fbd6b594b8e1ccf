"""`Preprocessing.cropped` in ONNX's operators, for images of any height and width.

It is written in ONNX's own syntax, since torch exports no resizing that equals Pillow's.
"""

import onnx
import PIL

from idapl.data.images import LONGEST_STRIP, Preprocessing

OPSET = 18  # the first whose Resize is antialiased
IMAGES = "images"  # the input, and its first axis

# From release 13, Pillow starts with the height if that shrinks by twice as much as the width.
# The order shows, since the image is rounded to bytes in between.
_HEIGHT_MAY_BE_FIRST = int(PIL.__version__.split(".")[0]) >= 13
_FILTERS = {"bilinear": 'mode = "linear"', "bicubic": 'mode = "cubic", cubic_coeff_a = -0.5'}

# Below, `sides`, `size` and the like are (height, width). Each way to fit an image into the square
# has a start, which gives `source` and the `target` to resize it to, and an end, after `resized`.
_STRETCH = (
    """
    source = Identity(images)
    target = Identity(size)
    """,
    "square = Identity(resized)",
)
_CROP = (
    """
    short = ReduceMin(sides)
    limit = Mul(short, longest_strip)
    kept = Min(sides, limit)
    surplus = Sub(sides, kept)
    start = Div(surplus, two)
    stop = Add(start, kept)
    source = Slice(images, start, stop, axes)
    scaled = Mul(kept, size)
    target = Div(scaled, short)
    """,
    """
    spare = Sub(target, size)
    real_spare = Cast<to = 1>(spare)
    half = Constant<value_float = 0.5>()
    half_spare = Mul(real_spare, half)
    rounded = Round(half_spare)
    corner = Cast<to = 7>(rounded)
    far_corner = Add(corner, size)
    square = Slice(resized, corner, far_corner, axes)
    """,
)
_PAD = (
    """
    source = Identity(images)
    real_sides = Cast<to = 11>(sides)
    real_size = Cast<to = 11>(size)
    long = ReduceMax(real_sides)
    ratio = Div(long, real_size)
    shrunk = Div(real_sides, ratio)
    rounded = Round(shrunk)
    whole = Cast<to = 7>(rounded)
    target = Max(whole, one)
    """,
    """
    spare = Sub(size, target)
    before = Div(spare, two)
    after = Sub(spare, before)
    margins = Concat<axis = 0>(before, after)
    square = Pad(resized, margins, , axes)
    """,
)


def resizing(preprocessing: Preprocessing, prefix: str = "") -> onnx.GraphProto:
    """From bytes (images, height, width, 3) to (images, size, size, 3).

    Every name in it but the input's starts with `prefix`.
    """
    size, mode = preprocessing.size, preprocessing.interpolation
    start, end = _PAD if preprocessing.pad else _STRETCH if preprocessing.stretch else _CROP
    graph = onnx.parser.parse_graph(f"""
    resizing (uint8[images, height, width, 3] images)
    => (uint8[images, {size}, {size}, 3] square) {{
        zero = Constant<value_ints = [0]>()
        one = Constant<value_ints = [1]>()
        two = Constant<value_ints = [2]>()
        axes = Constant<value_ints = [1, 2]>()
        size = Constant<value_ints = [{size}, {size}]>()
        longest_strip = Constant<value_ints = [{LONGEST_STRIP}]>()
        sides = Shape<start = 1, end = 3>(images)
        {start}
        height = Shape<start = 1, end = 2>(source)
        width = Shape<start = 2, end = 3>(source)
        new_height, new_width = Split<num_outputs = 2>(target)
        {_nearest() if mode == "nearest" else _filtered(mode)}
        {end}
    }}""")
    graph = onnx.compose.add_prefix_graph(graph, prefix, rename_inputs=False)
    # onnxruntime warns of a constant that nothing reads.
    read = {name for node in graph.node for name in node.input}
    for node in [n for n in graph.node if n.op_type == "Constant" and n.output[0] not in read]:
        graph.node.remove(node)
    return graph


def _filtered(mode: str) -> str:
    """One side and then the other."""
    resize = f"Resize<{_FILTERS[mode]}, antialias = 1, exclude_outside = 1>"
    return f"""
    height_lost = Sub(height, new_height)
    width_lost = Sub(width, new_width)
    twice_that = Mul(width_lost, two)
    bar = Max(twice_that, zero)
    tall = Greater(height_lost, bar)
    allowed = Constant<value = bool {{{int(_HEIGHT_MAY_BE_FIRST)}}}>()
    height_first = And(tall, allowed)
    first_height = Where(height_first, new_height, height)
    first_width = Where(height_first, width, new_width)
    count = Shape<end = 1>(source)
    channels = Shape<start = 3>(source)
    first_shape = Concat<axis = 0>(count, first_height, first_width, channels)
    last_shape = Concat<axis = 0>(count, target, channels)
    halfway = {resize}(source, , , first_shape)
    resized = {resize}(halfway, , , last_shape)
    """


def _nearest() -> str:
    """Pillow finds the pixels by adding up steps, and that sum's rounding decides every tie."""
    places = [
        f"""
        {side}_real = Cast<to = 11>({side})
        {side}_new_real = Cast<to = 11>(new_{side})
        {side}_step = Div({side}_real, {side}_new_real)
        {side}_half_step = Div({side}_step, real_two)
        {side}_others = Sub(new_{side}, one)
        {side}_later_steps = Expand({side}_step, {side}_others)
        {side}_steps = Concat<axis = 0>({side}_half_step, {side}_later_steps)
        {side}_sums = CumSum({side}_steps, along)
        {side}_places = Cast<to = 7>({side}_sums)
        """
        for side in ("height", "width")
    ]
    return f"""
    real_two = Cast<to = 11>(two)
    along = Constant<value_int = 0>()
    {"".join(places)}
    halfway = Gather<axis = 1>(source, height_places)
    resized = Gather<axis = 2>(halfway, width_places)
    """
