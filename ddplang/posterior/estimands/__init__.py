"""The numbers that studies report: standardised effects, ROC curves and cumulative incidences."""
