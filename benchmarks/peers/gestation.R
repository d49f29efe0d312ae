# What the three workloads on dde.csv share.
y <- as.double(rows$days)
first_means <- rep_len(c(280, 260, 290), K)

# P(days <= 259) at DDE 10 and 60, from the masses and means as functions of DDE.
preterm <- function(w, mu, s2) vapply(c(10, 60), function(x) sum(w(x) * pnorm(259, mu(x), sqrt(s2))), 0)
