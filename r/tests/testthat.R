library(testthat)
library(ddplang)

test_check("ddplang")
