# The classical analyses that docs/regression.md compares with examples/cirrhosis.ddp. Run it from the project's root.
library(survival)
patients <- read.csv("examples/data/cirrhosis.csv")
patients$edema <- factor(patients$edema, c("none", "untreated or resolved", "despite diuretics"))
model <- Surv(days, died) ~ age + log(bili) + log(albumin) + log(protime) + edema
print(summary(survreg(model, patients, dist = "weibull")))
print(summary(coxph(model, patients))$coefficients)
