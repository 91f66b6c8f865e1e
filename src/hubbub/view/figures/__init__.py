"""Matplotlib figures. Users reach them through methods such as `Results.plot`."""
