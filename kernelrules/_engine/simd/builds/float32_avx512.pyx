# distutils: define_macros = KR_SINGLE
include "../stages.pxi"
