"""The names that programs import from `classad`: those of `classad2`, and version 1's builders.

`ClassAd` and `ExprTree` are thin covers. `cover.inner` is the `Ad` or `Expr` under one, and
`ClassAd.wrap(ad)` and `ExprTree.wrap(expr)` put one on. Neither copies.
"""
