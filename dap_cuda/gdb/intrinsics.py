"""The constants and intrinsics of the headers, in terms of what an expression can already say."""


def _each(names: str, definition: str) -> str:
    """One macro for each word of `names`, whose parts between colons fill the braces."""
    return "".join(f"#define {definition.format(*each.split(':'))}\n" for each in names.split())


INTRINSICS = "".join(
    [
        _each("INFINITY HUGE_VALF CUDART_INF_F", "{} ((float)(1.0 / 0))"),
        _each("NAN CUDART_NAN_F", "{} __int_as_float(0x7fc00000)"),
        _each(
            "FLT_MAX:3.40282347e38f FLT_MIN:1.17549435e-38f FLT_EPSILON:1.1920929e-7f "
            "DBL_MAX:1.7976931348623157e308 DBL_MIN:2.2250738585072014e-308 "
            "DBL_EPSILON:2.220446049250313e-16 M_PI:3.141592653589793 M_E:2.718281828459045 "
            "INT_MAX:2147483647 INT_MIN:(-2147483647-1) UINT_MAX:4294967295u NULL:0 nullptr:0",
            "{} {}",
        ),
        _each("exp exp10 log log2 log10 sin cos tan tanh", "__{0}f(x) {0}f(x)"),
        _each("__powf", "{}(x, y) powf(x, y)"),
        _each("__fmaf_rn", "{}(x, y, z) fmaf(x, y, z)"),
        _each("rsqrtf __frsqrt_rn", "{}(x) ((float)(1 / sqrt((double)(float)(x))))"),
        _each("rsqrt", "{}(x) (1 / sqrt(x))"),
        _each("__saturatef", "{}(x) fminf(fmaxf(x, 0), 1)"),
        _each(
            "__fdividef:/ fdividef:/ __fdiv_rn:/ __fmul_rn:* __fadd_rn:+ __fsub_rn:-",
            "{}(x, y) ((float)(x) {} (float)(y))",
        ),
        _each(
            "__float_as_int:int:float __float_as_uint:unsigned:float "
            "__int_as_float:float:int __uint_as_float:float:unsigned",
            "{}(x) ((({}[1])+({})(x))[0])",
        ),
        _each("__popc:unsigned __popcll:long", "{}(x) std::popcount(({})(x))"),
        _each("__ffs:unsigned __ffsll:long", "{}(x) ffs(({})(x))"),
        _each("__clz:32:unsigned __clzll:64:long", "{}(x) ({} - std::bit_width(({})(x)))"),
        _each("__ldg", "{}(p) (*(p))"),
        _each("__half2float __bfloat162float", "{}(x) ((float)(x))"),
        _each("__low2float:x __high2float:y", "{}(v) ((float)(v).{})"),
        _each("__float2half __float2half_rn", "{}(x) __half(x)"),
        _each("__float2bfloat16 __float2bfloat16_rn", "{}(x) __nv_bfloat16(x)"),
        _each("__hisnan:isnan __habs:abs", "{}(x) {}(x)"),
        _each("__hmin:min __hmax:max", "{}(x, y) {}(x, y)"),
        _each(
            "__hadd:+ __hsub:- __hmul:* __hdiv:/ __heq:== __hlt:< __hle:<= __hgt:> __hge:>=",
            "{}(x, y) ((x) {} (y))",
        ),
    ]
)
