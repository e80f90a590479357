"""The rules that turn samples into cycles. No I/O."""
