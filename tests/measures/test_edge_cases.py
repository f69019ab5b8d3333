"""Inputs that other libraries get wrong. The values come from mpmath at 400 digits."""

from math import inf, log, nan

import numpy as np
import pytest

import natfit

F32, F64 = np.float32, np.float64
TAIL, HIT = 1.9287498479639178e-22, 2.061153620314381e-09
LOGITS, EACH, UNEVEN = {"from_logits": True}, {"reduction": "none"}, {"class_weight": [1, 3]}
LEVEL = [[0.0, 0.0], [0.0, 0.0]]

# fmt: off
CASES = [
    ("entropy", [[0.7, 0.3]], {"base": 2}, F64, 0.8812908992306926),
    ("entropy", [[1.0, 1.0, 1.0, -inf]], LOGITS, F64, log(3)),
    ("entropy", [[7.0, 3.0]], {"normalize": True}, F64, 0.6108643020548935),
    ("kl_divergence", [[1.0, 0.0, 0.0], [0.7, 0.2, 0.1]], {"base": 2}, F64, 0.5145731728297583),
    ("kl_divergence", [[0.5, 0.5, 0.0], [0.25, 0.75, 0.0]], {}, F64, 0.14384103622589045),
    ("kl_divergence", [[0.5, 0.5], [1.0, 0.0]], {}, F64, inf),
    ("kl_divergence", [[0.0, 1.0, 2.0], [0.0, 1.0, 2.0]], LOGITS, F32, 0.0),
    ("kl_divergence", [[0.3, 0.7], [0.300000001, 0.699999999]], {}, F64, 2.380952428290256e-18),
    ("kl_divergence", [[0.1, 0.9], [0.10001, 0.89999]], {}, F32, 5.548793712779246e-10),
    ("kl_divergence", [[1.0, 0.0], [1e-310, 1.0]], {}, F64, 713.8013788281542),
    ("kl_divergence", [[1.0, 2.0, 3.0], [3.0, 6.0, 9.0]], {"normalize": True}, F64, 0.0),
    ("kl_divergence", [[0.0, -900.0], [0.0, -inf]], LOGITS, F64, inf),
    ("kl_divergence", [[inf, 0.0], [inf, inf]], LOGITS, F64, log(2)),
    ("cross_entropy", [[0.0, -900.0], [0.0, -inf]], LOGITS, F64, inf),
    ("cross_entropy", [[-inf, -inf], [0.0, 0.0]], LOGITS, F64, nan),
    ("js_divergence", [[0.3, 0.7], [0.3001, 0.6999]], {}, F32, 5.951306449007354e-09),
    ("js_divergence", [[0.0, -inf], [-inf, 0.0]], LOGITS, F32, log(2)),
    ("surprisal", [[0.0, 1.0, inf, nan]], {}, F32, [inf, 0.0, -inf, nan]),
    ("logsumexp", [[0.0, -50.0]], {}, F64, TAIL),
    ("logsumexp", [[-inf, -inf]], {}, F64, -inf),
    ("logsumexp", [[inf, 1.0, inf]], {}, F64, inf),
    ("logsumexp", [[inf, nan]], {}, F64, nan),
    ("logsumexp", [[inf, 1.0]], {"weights": [0.0, 1.0]}, F64, 1.0),
    ("logsumexp", [[1.0, 1.0]], {"weights": [0.0, 0.0]}, F64, -inf),
    ("logsumexp", [[0.0, -800.0]], {"weights": [1e-300, 1e300]}, F64, log(1e300) - 800),
    ("logsumexp", [[0.0, 0.0]], {"weights": [1e308, 1e308]}, F64, log(1e308) + log(2)),
    ("log_softmax", [[50.0, 0.0]], {}, F64, [-TAIL, -50.0]),
    ("log_softmax", [[inf, 0.0, inf]], {}, F32, [-log(2), -inf, -log(2)]),
    ("softmax", [[2.0, inf, -1.0]], {}, F64, [0.0, 1.0, 0.0]),
    ("softmax", [[-inf, -inf]], {}, F64, [nan, nan]),
    ("softmax", [[3e38, -3e38]], {}, F32, [1.0, 0.0]),
    ("softmax_jacobian", [[50.0, 0.0]], {}, F64, [[TAIL, -TAIL], [-TAIL, TAIL]]),
    ("softmax_cross_entropy", [[[20.0, 0.0]], [0]], {}, F32, HIT),
    ("softmax_cross_entropy", [[[3e8, 3e8, 3e8]], [1]], {}, F32, log(3)),
    ("softmax_cross_entropy", [[[1.0, 1.0, -inf]], [[0.5, 0.5, 0.0]]], {}, F64, log(2)),
    ("softmax_cross_entropy", [LEVEL, [0, 1]], UNEVEN, F64, log(2)),
    ("softmax_cross_entropy", [LEVEL, [[1.0, 0.0], [0.0, 1.0]]], UNEVEN, F64, log(2)),
    ("softmax_cross_entropy", [[[inf, 0.0], [0.0, -inf], [-inf, -inf]], [0, 1, 0]], EACH, F64,
     [0.0, inf, nan]),
    ("binary_cross_entropy", [[inf, -inf, -inf], [1.0, 0.0, 1.0]], EACH, F64, [0.0, 0.0, inf]),
    ("binary_cross_entropy", [[-20.0, 20.0], [0.0, 1.0]], EACH, F32, [HIT, HIT]),
    ("log_loss", [[1, 0], [1e-30, 0.5]], {}, F32, 34.88534998360512),
    ("log_loss", [[1, 0], [0.0, 1e-30]], EACH, F64, [inf, 1e-30]),
    ("log_loss", [["yes", "no"], [[0.9, 0.1], [0.2, 0.8]]], {"labels": ["yes", "no"]}, F64,
     0.16425203348601805),
    ("log_loss", [[0, 2], [[0.5, 0.25, 0.25], [0.25, 0.25, 0.5]]], {}, F64, log(2)),
    ("bayes_rule", [[0.01, 0.99], [0.9, 0.05]], {}, F64, [2 / 13, 11 / 13]),
    ("bayes_rule", [[1e-200, 1.0], [1e-200, 0.0]], {}, F64, [1.0, 0.0]),
    ("bayes_rule", [[-inf, 0.0], [inf, -1e300]], {"log": True}, F64, [-inf, 0.0]),
    ("gaussian_log_density", [[inf, 0.0], [0.0, 0.0], [1.0, inf]], {}, F64, [-inf, -inf]),
]
# fmt: on


@pytest.mark.parametrize(("name", "arguments", "options", "dtype", "expected"), CASES)
def test_edge_case(name, arguments, options, dtype, expected, convert):
    arrays = [np.asarray(it) for it in arguments]
    arrays = [it.astype(dtype) if it.dtype.kind == "f" else it for it in arrays]
    arrays = [it if it.dtype.kind == "U" else convert(it) for it in arrays]
    result = np.asarray(getattr(natfit, name)(*arrays, **options))
    assert result.dtype == dtype
    np.testing.assert_allclose(result, expected, rtol=1e-5 if dtype is F32 else 1e-13)


SPOILABLE = {
    "softmax": lambda p, q, y: natfit.softmax(p),
    "log_softmax": lambda p, q, y: natfit.log_softmax(p),
    "logsumexp": lambda p, q, y: natfit.logsumexp(p),
    "entropy": lambda p, q, y: natfit.entropy(p),
    "cross_entropy": lambda p, q, y: natfit.cross_entropy(q, p),
    "kl_divergence": lambda p, q, y: natfit.kl_divergence(q, p),
    "kl_from_logits": lambda p, q, y: natfit.kl_divergence(q, p, from_logits=True),
    "js_divergence": lambda p, q, y: natfit.js_divergence(p, q),
    "loss": lambda p, q, y: natfit.softmax_cross_entropy(p, y, **EACH, return_grad=True)[1],
    "log_loss": lambda p, q, y: natfit.log_loss(y, p, **EACH),
    "bayes_rule": lambda p, q, y: natfit.bayes_rule(q, p),
}


@pytest.mark.parametrize("length", [5, 70])
@pytest.mark.parametrize("name", SPOILABLE)
def test_nan_spoils_its_own_row_only(name, length, convert, random):
    p, q = random.dirichlet(np.ones(length), (2, 40))
    classes = convert(np.zeros(40, int))
    clean = np.asarray(SPOILABLE[name](convert(p), convert(q), classes))
    p[3, 0] = p[17, -1] = p[39] = nan
    clean[[3, 17, 39]] = nan
    spoilt = SPOILABLE[name](convert(p), convert(q), classes)
    np.testing.assert_array_equal(np.asarray(spoilt), clean)
