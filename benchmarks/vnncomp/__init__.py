"""The VNN-COMP entry: its three scripts, and the code behind them."""
