# Cells 1 to 5 are the doses without repair; 6 to 10 and 11 to 15 follow 60 and 90 minutes of it.
cell <- match(rows$dose, c(0, 5, 20, 50, 100)) + 5 * (match(rows$repair, c(0, 60, 90)) - 1)

# The distance along each edge, then the means of cells (0, 0) and (100, 0).
quantities <- function(d) d$w %*% cbind(matrix(d$on, K), matrix(d$mu, K)[, c(1, 5)])

include("ordered")(rows$moment, cell, from = c(1:4, 1:10), way = c(rep(1, 4), rep(-1, 10)),
                   m0 = 1, a0 = 2, b0 = 0.5, quantities)
