"""The bounds of two papers as pure formulas. docs/bounds.md maps them; derivations.md proves ours.

"Lei et al." is Lei, Dogan, Zhou and Kloft, *Data-dependent generalization bounds for multi-class
classification*. "Maximov-Reshetova" is *Tight risk bounds for multi-class margin classifiers*.
"""
