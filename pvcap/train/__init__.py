"""Presets, training stages, labelling and evaluation.

Nothing is imported here, so that evaluating and labelling never load TensorBoard.
"""
