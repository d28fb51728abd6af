include "../stages.pxi"
