"""The rules of proof. They hold whatever tree, hints and advice they are given.

Read goals, advice, cases, layers, ranges, lines and bounds, in that order.
"""
