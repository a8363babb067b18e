#include <stdlib.h>
#define KNOB(name, value) __extension__({ static double v_ = -1e300; if (v_ == -1e300) { const char *s_ = getenv("K_" name); v_ = s_ ? atof(s_) : (value); } v_; })
