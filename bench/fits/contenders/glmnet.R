# Answers with_glmnet.py: one tab-separated request a line, one line in reply, arrays in files.
suppressMessages({ library(glmnet); library(parallel) })
options(warn = -1)

FORK_SECONDS <- 0.03

read_problem <- function(path, family, lambda, n, d, n_stored) {
  input <- file(path, "rb")
  on.exit(close(input))
  take <- function(count) readBin(input, "double", count)
  y <- take(n)
  if (n_stored < 0) {
    x <- matrix(take(n * d), n, d)
  } else {
    starts <- take(d + 1)
    rows <- take(n_stored)
    x <- sparseMatrix(i = rows, p = starts, x = take(n_stored), dims = c(n, d), index1 = FALSE)
  }
  list(x = x, y = if (family == "gaussian") y else factor(y), family = family, lambda = lambda)
}

fit <- function(problem, thresh) {
  glmnet(problem$x, problem$y, family = problem$family, alpha = 0, lambda = problem$lambda,
         standardize = FALSE, thresh = thresh, maxit = 1e8)
}

# The best time within the budget, the number of outputs, then each one's intercept and coef.
timed_fit <- function(problem, thresh, budget) {
  times <- c()
  while (sum(times) <= budget) {
    start <- Sys.time()
    model <- fit(problem, thresh)
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  outputs <- if (is.list(model$beta)) coef(model) else list(coef(model))
  c(min(times), length(outputs), unlist(lapply(outputs, as.numeric), use.names = FALSE))
}

# In a fork, because compiled code cannot be interrupted.
fit_within <- function(problem, path, thresh, limit, budget) {
  job <- mcparallel(timed_fit(problem, thresh, budget), silent = TRUE)
  reply <- mccollect(job, wait = FALSE, timeout = limit + 2 * budget + FORK_SECONDS)
  if (is.null(reply)) {
    tools::pskill(job$pid, tools::SIGKILL)
    mccollect(job)
    return("stopped")
  }
  if (!is.numeric(reply[[1]])) return(gsub("\\s+", " ", paste("failed:", reply[[1]])))
  writeBin(reply[[1]], path)
  "done"
}

requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
  words <- strsplit(line, "\t")[[1]]
  numbers <- as.numeric(words)
  if (words[1] == "load") {
    problem <- read_problem(words[2], words[3], numbers[4], numbers[5], numbers[6], numbers[7])
    # The small problem that precedes each real one loads the code, for every later fork.
    if (nrow(problem$x) <= 100 && ncol(problem$x) <= 10) timed_fit(problem, 1e-2, 0)
    reply <- "done"
  } else {
    reply <- fit_within(problem, words[2], numbers[3], numbers[4], numbers[5])
  }
  cat(reply, "\n", sep = "")
  flush(stdout())
}
