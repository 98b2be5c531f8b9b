"""Writes primitives.tsv: each function with its derivatives, from sympy's formulas at 400 digits.

    pip install sympy && python primitives.py > primitives.tsv
"""

import itertools

import mpmath
import sympy as s

mpmath.mp.dps = 400
x, y = s.symbols("x y")
TINY, MILD, HUGE = [1e-200, 1e-9], [0.3, 0.99999999], [1.00000001, 2.5, 20.0, 300.0]
UNIT, POSITIVE = TINY + MILD, TINY + MILD + HUGE
WIDE = POSITIVE + [1e100, 1e200]


def signed(points):
    return points + [-point for point in points]


UNARY = {
    "recip": (1 / x, signed(WIDE)),
    "sqrt": (s.sqrt(x), WIDE),
    "cbrt": (s.cbrt(x), WIDE),
    "exp": (s.exp(x), signed(POSITIVE + [800.0])),
    "exp2": (2**x, signed(POSITIVE)),
    "exp_m1": (s.exp(x) - 1, signed(POSITIVE)),
    "ln": (s.log(x), WIDE),
    "ln_1p": (s.log(1 + x), signed(UNIT) + HUGE + [1e200]),
    "log2": (s.log(x, 2), WIDE),
    "log10": (s.log(x, 10), WIDE),
    "sin": (s.sin(x), signed(POSITIVE) + [1e100, 3.141592653589793, 1e5]),
    "cos": (s.cos(x), signed(POSITIVE) + [1e100, 1.5707963267948966, 1e5]),
    "tan": (s.tan(x), signed(POSITIVE)),
    "asin": (s.asin(x), signed(UNIT)),
    "acos": (s.acos(x), signed(UNIT)),
    "atan": (s.atan(x), signed(WIDE)),
    "sinh": (s.sinh(x), signed(POSITIVE + [800.0])),
    "cosh": (s.cosh(x), signed(POSITIVE + [800.0])),
    "tanh": (s.tanh(x), signed(POSITIVE + [800.0])),
    "asinh": (s.asinh(x), signed(WIDE)),
    "acosh": (s.acosh(x), HUGE + [1e100, 1e200]),
    "atanh": (s.atanh(x), signed(UNIT)),
    "sigmoid": (1 / (1 + s.exp(-x)), signed(POSITIVE + [800.0])),
    "softplus": (s.log(1 + s.exp(x)), signed(POSITIVE + [800.0])),
    "erf": (s.erf(x), signed(POSITIVE)),
    "erfc": (s.erfc(x), signed(POSITIVE)),
    "ln_gamma": (s.loggamma(x), TINY + [0.3, 2.5, 20.0, 1e100, -0.3, -2.25, -20.75]),
    "powi(-3)": (x**-3, signed([1e-50, 0.3, 1e50, 1e200])),
    "powi(7)": (x**7, signed([1e-50, 0.3, 1e40, 1e50])),
    "powi(21)": (x**21, signed([1e-16, 0.3, 2.5])),
}
SCALES = [1e-200, 0.7, 1e200]
PAIRS = list(itertools.product(SCALES, [3 * scale for scale in SCALES])) + [(-0.7, 2.0), (1e-100, -3e-100), (-1e100, -3e100)]
BINARY = {
    "div": (x / y, PAIRS),
    "hypot": (s.sqrt(x**2 + y**2), PAIRS),
    "atan2": (s.atan2(x, y), PAIRS),
    "powf": (x**y, list(itertools.product([1e-100, 0.7, 1.0, 1e100], [-1.5, 1e-9, 1.0, 2.5]))),
    "logsumexp": (s.log(s.exp(x) + s.exp(y)), [(0.0, -700.0), (-800.0, -801.0), (800.0, 760.0), (1e-9, 0.3)]),
}

for variables, table in [([x], UNARY), ([x, y], BINARY)]:
    for name, (formula, points) in table.items():
        gradient = [s.diff(formula, a) for a in variables]
        hessian = [s.diff(entry, a) for entry in gradient for a in variables]
        for point in points:
            point = point if isinstance(point, tuple) else (point,)
            parts = [s.lambdify(variables, part, "mpmath")(*map(mpmath.mpf, point)) for part in ([formula], gradient, hessian)]
            print(name, *(",".join(repr(float(mpmath.re(entry))) for entry in part) for part in [point, *parts]), sep="\t")
