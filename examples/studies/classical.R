# The classical estimates that the pages of docs/studies compare with. Run it from the project's root.
library(lme4)
library(MASS)
library(survival)
example_table <- function(name) read.csv(file.path("examples", "data", paste0(name, ".csv")))

cat("\nClusters: mixtures of normals by EM\n")
flipper <- na.omit(example_table("penguins")$flipper_length_mm)
for (k in 1:4) {
  share <- rep(1 / k, k)
  centre <- quantile(flipper, (1:k - 0.5) / k)
  spread <- rep(sd(flipper) / k, k)
  for (step in 1:1000) {
    joint <- sapply(1:k, function(j) share[j] * dnorm(flipper, centre[j], spread[j]))
    weight <- joint / rowSums(joint)
    share <- colMeans(weight)
    centre <- colSums(weight * flipper) / colSums(weight)
    spread <- sqrt(colSums(weight * outer(flipper, centre, "-")^2) / colSums(weight))
  }
  bic <- (3 * k - 1) * log(length(flipper)) - 2 * sum(log(rowSums(joint)))
  cat("BIC", round(bic), "shares", round(share, 2), "means", round(centre, 1), "\n")
}

cat("\nDose-response: probit regression\n")
insects <- data.frame(dose = c(10.2, 7.7, 5.1, 3.8, 2.6), total = c(50, 49, 46, 48, 50), affected = c(44, 42, 24, 16, 6))
log_dose <- dose.p(glm(cbind(affected, total - affected) ~ log(dose), binomial("probit"), insects), p = c(0.1, 0.5))
print(exp(data.frame(bmd = c(log_dose), bmdl = c(log_dose) - qnorm(0.95) * c(attr(log_dose, "SE")))))

cat("\nGrades: the difference in the cdf under proportional odds\n")
trial <- transform(example_table("arthritis"), improved = ordered(improved, c("none", "some", "marked")))
odds <- polr(improved ~ treatment + sex + age, trial)
cdf <- function(arm) cumsum(colMeans(predict(odds, transform(trial, treatment = arm), type = "probs")))
print(cdf("treated") - cdf("placebo"))

cat("\nSurvival: five years at a bilirubin of 1 and of 2, by Cox regression\n")
patients <- example_table("cirrhosis")
cox <- coxph(Surv(days, died) ~ age + log(bili) + log(albumin) + log(protime) + edema, patients)
for (level in 1:2) print(mean(summary(survfit(cox, transform(patients, bili = level)), times = 1826)$surv))

cat("\nDelayed entry: Kaplan-Meier from 70\n")
residents <- subset(example_table("channing"), age > 70)
print(survfit(Surv(pmax(entry, 70), age, died) ~ sex, residents), rmean = 95)

cat("\nRepeated measurements: the rise over nine days in a linear mixed model\n")
print(9 * coef(summary(lmer(Reaction ~ Days + (Days | Subject), sleepstudy)))["Days", 1:2])

cat("\nA marker: cases ranked among the controls' residuals on age\n")
women <- rbind(Pima.tr, Pima.te)
control <- women$type == "No"
residual <- women$glu - predict(lm(glu ~ age, women[control, ]), women)
placement <- sapply(residual[!control], function(case) mean(residual[control] > case))
print(c(area = 1 - mean(placement), sensitivity = mean(placement <= 0.2)))
