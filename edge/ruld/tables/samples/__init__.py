"""Makes cycles of samples, through the assembler that serves live feeds."""
