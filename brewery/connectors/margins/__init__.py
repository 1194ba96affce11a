"""Where a table lies in a file or a sheet: rules over its first and last rows, which know no format.

Where only one reading fits, a rule takes it and gives a note for the summary. Where two fit, it raises `Unclear`, which
names the key that settles the matter. A key that is written always wins.
"""
