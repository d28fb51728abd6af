include "../row_sums.pxi"
