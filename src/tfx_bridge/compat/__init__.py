"""What depends on the installation: the optional extras, and TFX's and TFMA's inner modules.

tests/contract pins down the behaviour that we rely on, for each supported version.
"""
