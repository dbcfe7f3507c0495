"""With a path, writes the kernel's cubin there, which needs no GPU. `fault` overruns the array."""

import sys

import cuda.tile as ct


def twice(values):
    return ct.sqrt(values) * 2  # @twice


@ct.kernel
def shift(x, y, stride):
    offsets = ct.arange(128, dtype=ct.int32) * stride
    values = ct.gather(x, offsets, check_bounds=False)  # @load
    doubled = twice(values + 100)
    ct.store(y, (ct.bid(0),), doubled)  # @store


if sys.argv[-1].endswith(".cubin"):
    from cuda.tile import compilation as aot

    unknown = {"stride_lower_bound_incl": 0, "alias_groups": (), "may_alias_internally": False}
    array = aot.ArrayConstraint(ct.float32, 1, index_dtype=ct.int32, **unknown)
    parameters = [array, array, aot.ScalarConstraint(ct.int32)]
    signature = aot.KernelSignature(parameters, aot.CallingConvention.cutile_python_v1())
    aot.export_kernel(shift, [signature], sys.argv[-1], gpu_code="sm_90", output_format="cubin")
else:
    import cupy

    x, y = cupy.arange(128, dtype="float32"), cupy.zeros(128, dtype="float32")
    stride = 1 << 24 if "fault" in sys.argv else 1
    ct.launch(cupy.cuda.get_current_stream(), (1,), shift, (x, y, stride))
    print("result", round(float(y[21])))
