include "../block_smo.pxi"
