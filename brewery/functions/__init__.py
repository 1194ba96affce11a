"""Users' Python: Teas, scripts and functions, and how they reach brewers."""
