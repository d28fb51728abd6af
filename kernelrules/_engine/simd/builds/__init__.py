"""The vector code of ``stages.pxi``, compiled for each precision and instruction set."""
