/* The curves' formulas and knots. curve.h says what they must satisfy. */
#include "relax/activation.h"

#define ANY {-INFINITY, INFINITY}

/* Limits of domains, within which no value overflows. */
#define LEAST_DIVISOR 0x1p-1000
#define LARGEST_EXPONENT 700
#define LARGEST_BASE 0x1p500

/* Beyond this every tail below has underflowed. Holding z to it spares a product of 0 and infinity.
 */
static double within_tails(double z) { return z < -800 ? -800 : z > 800 ? 800 : z; }

/* ---- Curves that level off ---- */

static rd_jet sigmoid(double z, bool from_above) {
    (void)from_above;
    double small = exp(-fabs(z)), large = 1 / (1 + small), slope = small * large * large;
    double value = z >= 0 ? large : small * large;
    return (rd_jet){{value, slope, slope * (1 - 2 * value)}};
}

static const rd_curve SIGMOID = {
    .name = "sigmoid",
    .jet = sigmoid,
    .cancelled = {0, 0, 1},
    .knot_count = 3,
    .knots = {-1.3169578969248168, 0, 1.3169578969248168},
    .image = {0, 1},
    .domain = ANY,
};

/* Near 0, where 1 - small would cancel, Lambert's continued fraction is cut after six terms. That
 * is off by under 2^-54 of the value. */
static rd_jet hyperbolic_tangent(double z, bool from_above) {
    (void)from_above;
    double value, slope;
    if (fabs(z) < 0.25) {
        double s = z * z;
        value = z * (10395 + s * (1260 + s * 21)) / (10395 + s * (4725 + s * (210 + s)));
        slope = 1 - value * value;
    } else {
        double small = exp(-2 * fabs(z)), large = 1 / (1 + small);
        value = copysign((1 - small) * large, z);
        slope = 4 * small * large * large;
    }
    return (rd_jet){{value, slope, -2 * value * slope}};
}

static const rd_curve TANH = {
    .name = "tanh",
    .jet = hyperbolic_tangent,
    .knot_count = 3,
    .knots = {-0.6584789484624084, 0, 0.6584789484624084},
    .image = {-1, 1},
    .domain = ANY,
};

static rd_jet error_function(double z, bool from_above) {
    (void)from_above;
    double t = within_tails(z), slope = 1.1283791670955126 * exp(-t * t); /* 2 / sqrt(pi) */
    return (rd_jet){{erf(z), slope, -2 * t * slope}};
}

static const rd_curve ERF = {
    .name = "erf",
    .jet = error_function,
    .cancelled = {0, 1, 1},
    .knot_count = 3,
    .knots = {-0.7071067811865476, 0, 0.7071067811865476},
    .image = {-1, 1},
    .domain = ANY,
};

static bool is_above(double z, double joint, bool from_above) {
    return z > joint || (z == joint && from_above);
}

static rd_jet softsign(double z, bool from_above) {
    double r = 1 / (1 + fabs(z));
    return (rd_jet){{z / (1 + fabs(z)), r * r, (is_above(z, 0, from_above) ? -2 : 2) * r * r * r}};
}

static const rd_curve SOFTSIGN = {
    .name = "softsign",
    .jet = softsign,
    .knot_count = 1,
    .knots = {0},
    .has_joints = true,
    .image = {-1, 1},
    .domain = ANY,
};

/* ---- Curves like a ReLU ---- */

static rd_jet softplus(double z, bool from_above) {
    rd_jet s = sigmoid(z, from_above);
    return (rd_jet){{rd_relu(z) + log1p(exp(-fabs(z))), s.of[RD_VALUE], s.of[RD_SLOPE]}};
}

static const rd_curve SOFTPLUS = {
    .name = "softplus",
    .jet = softplus,
    .knot_count = 1,
    .knots = {0},
    .image = {0, INFINITY},
    .domain = ANY,
};

static rd_jet elu(double z, bool from_above) {
    if (is_above(z, 0, from_above))
        return (rd_jet){{z, 1, 0}};
    double slope = exp(z);
    return (rd_jet){{z < -1 ? slope - 1 : expm1(z), slope, slope}};
}

static const rd_curve ELU = {
    .name = "elu",
    .jet = elu,
    .knot_count = 1,
    .knots = {0},
    .has_joints = true,
    .image = {-1, INFINITY},
    .domain = ANY,
};

static rd_jet hardswish(double z, bool from_above) {
    if (is_above(z, 3, from_above))
        return (rd_jet){{z, 1, 0}};
    if (is_above(z, -3, from_above))
        return (rd_jet){{z * (z + 3) / 6, (z + 1.5) / 3, 1.0 / 3}};
    return (rd_jet){{0, 0, 0}};
}

static const rd_curve HARDSWISH = {
    .name = "hardswish",
    .jet = hardswish,
    .knot_count = 3,
    .knots = {-3, -1.5, 3},
    .has_joints = true,
    .image = {-0.375, INFINITY},
    .domain = ANY,
};

/* z times a gate that rises from 0 to 1, given the gate's jet at within_tails(z). */
static rd_jet gated(double z, double gate, double slope, double curvature) {
    double t = within_tails(z);
    return (rd_jet){{(z > 0 ? z : t) * gate, gate + t * slope, 2 * slope + t * curvature}};
}

static rd_jet silu(double z, bool from_above) {
    rd_jet s = sigmoid(within_tails(z), from_above);
    return gated(z, s.of[RD_VALUE], s.of[RD_SLOPE], s.of[RD_CURVATURE]);
}

static const rd_curve SILU = {
    .name = "silu",
    .jet = silu,
    .cancelled = {1, 1, 1},
    .knot_count = 6,
    .knots = {-3.435840993535111, -2.3993572805154675, -1.2784645427610737, 0, 2.3993572805154675,
              3.435840993535111},
    .image = {-0.28, INFINITY},
    .domain = ANY,
};

static rd_jet gelu(double z, bool from_above) {
    (void)from_above;
    double t = within_tails(z), density = 0.3989422804014327 * exp(-t * t / 2); /* 1 / sqrt(2 pi) */
    return gated(z, erfc(-0.7071067811865476 * t) / 2, density, -t * density);
}

static const rd_curve GELU = {
    .name = "gelu",
    .jet = gelu,
    .cancelled = {1, 1, 1},
    .knot_count = 6,
    .knots = {-2, -1.4142135623730951, -0.7517915246935645, 0, 1.4142135623730951, 2},
    .image = {-0.17, INFINITY},
    .domain = ANY,
};

/* The gate (1 + tanh(u)) / 2 is the sigmoid of 2 u. */
static rd_jet gelu_tanh(double z, bool from_above) {
    const double linear = 1.5957691216057308, cubic = linear * 0.044715; /* 2 sqrt(2 / pi) */
    double t = within_tails(z), rate = linear + 3 * cubic * t * t;
    rd_jet s = sigmoid(t * (linear + cubic * t * t), from_above);
    return gated(z, s.of[RD_VALUE], s.of[RD_SLOPE] * rate,
                 s.of[RD_CURVATURE] * rate * rate + s.of[RD_SLOPE] * 6 * cubic * t);
}

static const rd_curve GELU_TANH = {
    .name = "gelu_tanh",
    .jet = gelu_tanh,
    .cancelled = {1, 1, 1},
    .knot_count = 6,
    .knots = {-2.013480724624258, -1.4185040087908283, -0.7524614220710163, 0, 1.4185040087908283,
              2.013480724624258},
    .image = {-0.171, INFINITY},
    .domain = ANY,
};

/* The gate tanh(softplus(z)) is n / (n + 2), with n = e^z (e^z + 2). At 40 it is 1 - 1e-34. */
static rd_jet mish(double z, bool from_above) {
    (void)from_above;
    double e = exp(z > 40 ? 40 : z), n = e * (e + 2), gate = n / (n + 2), s = e / (1 + e);
    double slope = 4 * (n + 1) / ((n + 2) * (n + 2)) * s;
    return gated(z, gate, slope, slope * (1 - s - 2 * gate * s));
}

static const rd_curve MISH = {
    .name = "mish",
    .jet = mish,
    .cancelled = {1, 1, 1},
    .knot_count = 6,
    .knots = {-3.2673378465204044, -2.256376396360793, -1.1924312145154952, -0.08793443131491421,
              1.4905711794854284, 2.114842563020877},
    .image = {-0.31, INFINITY},
    .domain = ANY,
};

/* ---- Functions with a domain ---- */

static rd_jet square(double z, bool from_above) {
    (void)from_above;
    return (rd_jet){{z * z, 2 * z, 2}};
}

static const rd_curve SQUARE = {
    .name = "square",
    .jet = square,
    .knot_count = 1,
    .knots = {0},
    .image = {0, INFINITY},
    .domain = {-LARGEST_BASE, LARGEST_BASE},
};

static rd_jet exponential(double z, bool from_above) {
    (void)from_above;
    double value = exp(z);
    return (rd_jet){{value, value, value}};
}

static const rd_curve EXP = {
    .name = "exp",
    .jet = exponential,
    .image = {0, INFINITY},
    .domain = {-INFINITY, LARGEST_EXPONENT},
};

static rd_jet logarithm(double z, bool from_above) {
    (void)from_above;
    double r = 1 / z;
    return (rd_jet){{log(z), r, -r * r}};
}

static const rd_curve LOG = {
    .name = "log",
    .jet = logarithm,
    .image = ANY,
    .domain = {LEAST_DIVISOR, DBL_MAX},
};

static rd_jet reciprocal(double z, bool from_above) {
    (void)from_above;
    double r = 1 / z;
    return (rd_jet){{r, -r * r, 2 * r * r * r}};
}

static const rd_curve RECIPROCAL = {
    .name = "reciprocal",
    .jet = reciprocal,
    .image = ANY,
    .domain = {LEAST_DIVISOR, INFINITY},
    .mirrored = true,
};

/* The slopes at -0 must be those at 0. */
static rd_jet square_root(double z, bool from_above) {
    (void)from_above;
    double value = sqrt(z), slope = 0.5 / fabs(value);
    return (rd_jet){{value, slope, -0.5 * slope / fabs(z)}};
}

static const rd_curve SQRT = {
    .name = "sqrt",
    .jet = square_root,
    .image = {0, INFINITY},
    .domain = {0, DBL_MAX},
};

static rd_jet reciprocal_root(double z, bool from_above) {
    (void)from_above;
    double value = 1 / sqrt(z), slope = -0.5 * value / z;
    return (rd_jet){{value, slope, -1.5 * slope / z}};
}

static const rd_curve RSQRT = {
    .name = "rsqrt",
    .jet = reciprocal_root,
    .image = {0, INFINITY},
    .domain = {LEAST_DIVISOR, INFINITY},
};

/* ---- Waves ---- */

static rd_jet sine(double z, bool from_above) {
    (void)from_above;
    return (rd_jet){{sin(z), cos(z), -sin(z)}};
}

static const rd_curve SIN = {
    .name = "sin",
    .jet = sine,
    .cancelled = {1, 1, 1},
    .periodic = true,
    .image = {-1, 1},
    .domain = ANY,
};

static rd_jet cosine(double z, bool from_above) {
    (void)from_above;
    return (rd_jet){{cos(z), -sin(z), -cos(z)}};
}

static const rd_curve COS = {
    .name = "cos",
    .jet = cosine,
    .cancelled = {1, 1, 1},
    .periodic = true,
    .image = {-1, 1},
    .domain = ANY,
};

/* There is no default case, so a kind that is left out here does not compile. */
const rd_curve *rd_curve_of(rd_kind kind) {
    switch (kind) {
    case RD_LINEAR:
    case RD_RELU:
        return NULL;
    case RD_SIGMOID:
        return &SIGMOID;
    case RD_TANH:
        return &TANH;
    case RD_SOFTPLUS:
        return &SOFTPLUS;
    case RD_GELU:
        return &GELU;
    case RD_GELU_TANH:
        return &GELU_TANH;
    case RD_SILU:
        return &SILU;
    case RD_MISH:
        return &MISH;
    case RD_HARDSWISH:
        return &HARDSWISH;
    case RD_ELU:
        return &ELU;
    case RD_SOFTSIGN:
        return &SOFTSIGN;
    case RD_SQUARE:
        return &SQUARE;
    case RD_EXP:
        return &EXP;
    case RD_LOG:
        return &LOG;
    case RD_RECIPROCAL:
        return &RECIPROCAL;
    case RD_SQRT:
        return &SQRT;
    case RD_RSQRT:
        return &RSQRT;
    case RD_ERF:
        return &ERF;
    case RD_SIN:
        return &SIN;
    case RD_COS:
        return &COS;
    }
    return NULL;
}

const char *rd_kind_name(int kind) {
    const rd_curve *f = rd_curve_of((rd_kind)kind);
    return f ? f->name : kind == RD_LINEAR ? "linear" : kind == RD_RELU ? "relu" : NULL;
}
