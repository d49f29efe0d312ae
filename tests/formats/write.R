# Writes the files here that no Python library can. It needs haven and bit64.
trial <- data.frame(
  weight = c(1.5, NA, 3.25),
  count = c(1L, NA, 3L),
  died = c(TRUE, NA, FALSE),
  site = c("Zürich", NA, "Oslo"),
  arm = factor(c("placebo", NA, "high"), c("placebo", "low", "high")),
  grade = ordered(c("severe", NA, "none"), c("none", "mild", "severe")),
  visit = as.Date(c("1970-01-11", NA, "2020-03-01")),
  moment = as.POSIXct(c("1970-01-02 12:00", NA, "1969-12-31 18:00"), tz = "UTC"),
  stay = as.difftime(c(36, NA, 6), units = "hours")
)
suppressWarnings(haven::write_sas(trial[c("weight", "site", "visit", "moment")], "trial.sas7bdat"))
trial$pain <- haven::labelled_spss(c(2, 9, 0), c(none = 0, bad = 2, refused = 9), na_values = 9)
trial$sex <- haven::labelled(c("m", NA, "f"), c(male = "m", female = "f"))
trial$id <- bit64::as.integer64(c("9007199254740993", NA, "7"))
trial$scaled <- scale(1:3)
trial$pair <- cbind(a = 1:3, b = 4:6)
saveRDS(tibble::as_tibble(trial), "trial.rds")
