# Rscript run.R WORKLOAD PEER DATA_FILE SECONDS SEED OUT_FILE
# Runs one peer and writes its chain in the layout that scoring.read_chain describes.
# WORKLOAD.R reads `rows` and ends with a named list of peers, as made by engines.R.

argv <- as.list(commandArgs(trailingOnly = TRUE))
names(argv) <- c("workload", "peer", "data", "seconds", "seed", "out")
home <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
include <- function(name) source(file.path(gsub("~+~", " ", home, fixed = TRUE), paste0(name, ".R")))$value

set.seed(as.integer(argv$seed))
rows <- read.csv(argv$data)
include("engines")
include("samplers")
chain <- include(argv$workload)[[argv$peer]](as.numeric(argv$seconds))
writeBin(as.double(with(chain, c(setup, sampling, sweeps, values))), argv$out)
