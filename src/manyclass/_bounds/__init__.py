"""The bounds of two papers as pure formulas. docs/theory/bound-formulas.md maps them to the papers.

"Lei et al." is Lei, Dogan, Zhou and Kloft, *Data-dependent generalization bounds for multi-class
classification*. "Maximov-Reshetova" is *Tight risk bounds for multi-class margin classifiers*.
"""
