"""The methods of a fit, one file for each subject. `api.results` joins them."""
