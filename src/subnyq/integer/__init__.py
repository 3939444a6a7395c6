"""The integer reference: it defines, bit for bit, the arithmetic of the exported C."""
