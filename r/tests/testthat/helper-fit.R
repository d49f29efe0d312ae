# One model serves every test and the vignette, so that one sampler is compiled.
model <- ddp_compile('
data y: real
data arm: group
const M = 1
order trend on arm { increasing }
sigma ~ HalfNormal(1)
mixture G {
  locations { mu(arm) ~ Ordered(trend, start = Normal(10, 2), step = Spike(0, 0.8, HalfNormal(2))) }
  masses dirichlet(M)
}
kernel y ~ Normal(mu(arm), sigma)
test mu within 0.05
')

arms <- c("placebo", "low", "high")
trial <- data.frame(arm = ordered(rep(arms, each = 30), arms), y = qnorm(ppoints(30), rep(c(10, 10, 13), each = 30), 0.5))
trial$y[c(15, 46)] <- NA
fit <- ddp_sample(model, trial, seed = 1, cores = 1)
