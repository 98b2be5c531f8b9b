"""Writes special_functions.tsv: each function with its derivatives, from mpmath's values and differences.

    pip install mpmath && python special_functions.py > special_functions.tsv

With a number as its argument, it gives that many random points for each function in place of the chosen ones.
"""

import itertools
import random
import sys

import mpmath as mp

mp.mp.dps = 110


def gamma_tail(is_upper, point):
    """The smaller tail, with the constant and sign that make it the one asked for. Differences of 1 - tiny are lost."""
    if point[0] < point[1]:
        return is_upper, 1 - 2 * is_upper, lambda x, a: x**a * mp.exp(-x) / mp.gamma(a + 1) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)
    return 1 - is_upper, 2 * is_upper - 1, lambda x, a: mp.gammainc(a, x, mp.inf, regularized=True)


def beta_tail(point):
    def lower(x, a, b):
        return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)

    return (0, 1, lower) if point[0] * (point[1] + point[2]) < point[1] else (1, -1, lambda x, a, b: lower(1 - x, b, a))


def plain(function):
    return lambda _: (0, 1, function)


def signed(sizes):
    return [(sign * size,) for size in sizes for sign in (1, -1)]


def spread(low, high):
    return 10 ** random.uniform(low, high)


def gamma_point():
    a = spread(-6, 5)
    return random.choice([a * spread(-3, 1), spread(-8, 2.7), abs(a + random.gauss(0, 6) * a**0.5)]), a


def beta_point():
    a, b = spread(-3, 4), spread(-3, 4)
    near = (a + random.gauss(0, 4) * (a * b / (a + b + 1)) ** 0.5) / (a + b)
    return random.choice([random.random(), spread(-9, 0), 1 - spread(-9, 0), near if 0 < near < 1 else 0.5]), a, b


def any_point(high):
    return lambda: (random.choice([1, -1]) * spread(random.choice([-8, 0]), high),)


GAMMA = [*itertools.product([1e-12, 0.9, 2.0, 11.5, 300.0], [1e-9, 0.5, 1.0, 2.0, 9.99, 10.0]), (9900.0, 1e4), (10300.0, 1e4)]
BETA = [*itertools.product([1e-10, 0.4, 1 - 1e-7], [0.02, 1.0, 12.0], [0.5, 2.0, 40.0]), (0.41, 4e3, 6e3), (3e-6, 2.0, 1e6)]
FUNCTIONS = {
    "ln_normal_cdf": (
        plain(lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))),
        [(0.0,), (-1e8,), *signed([1.0, 3.99, 4.01, 12.0, 29.9, 35.0])],
        any_point(3),
    ),
    "digamma": (plain(mp.digamma), signed([1e-9, 0.3, 1.46, 20.25]) + [(1e12,)], any_point(5)),
    "exprel": (plain(lambda x: mp.hyp1f1(1, 2, x)), [(0.0,), (-1e9,), *signed([1e-12, 0.99, 1.01, 2.01, 30.0, 712.0])], any_point(2.8)),
    "sinc": (plain(mp.sinc), [(0.0,), *signed([1e-12, 0.99, 1.01, 2.01, 3.14, 1e9])], any_point(5)),
    "bessel_i0e": (
        plain(lambda x: mp.exp(-abs(x)) * mp.besseli(0, x)),
        signed([1e-9, 2.0, 19.9, 20.1, 24.1, 28.1, 1e9]),
        any_point(4),
    ),
    "x_ln_y": (
        plain(lambda x, y: x * mp.log(y)),
        [(0.0, 0.3), (-2.0, 1e-100), (1e100, 1e100)],
        lambda: (random.gauss(0, 1), spread(-9, 9)),
    ),
    "gamma_p": (lambda point: gamma_tail(0, point), GAMMA, gamma_point),
    "gamma_q": (lambda point: gamma_tail(1, point), GAMMA, gamma_point),
    "beta_inc": (beta_tail, BETA, beta_point),
}


def derivative(function, point, axes):
    if not axes:
        return function(*point)
    step = mp.mpf("1e-25") * (abs(point[axes[0]]) or 1)
    moved = [[it + side * step * (at == axes[0]) for at, it in enumerate(point)] for side in (1, -1)]
    return (derivative(function, moved[0], axes[1:]) - derivative(function, moved[1], axes[1:])) / (2 * step)


random.seed(sys.argv[-1])
for name, (tail, chosen, draw) in FUNCTIONS.items():
    for point in [draw() for _ in range(int(sys.argv[1]))] if sys.argv[1:] else chosen:
        (constant, sign, function), exact = tail(point), [mp.mpf(it) for it in point]
        orders = [itertools.product(range(len(point)), repeat=order) for order in range(3)]
        parts = [[sign * derivative(function, exact, axes) for axes in order] for order in orders]
        parts[0][0] += constant
        print(name, *(",".join(repr(float(entry)) for entry in part) for part in [point, *parts]), sep="\t")
