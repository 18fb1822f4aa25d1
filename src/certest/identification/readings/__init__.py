"""Records: their times, their segments and their faults."""
