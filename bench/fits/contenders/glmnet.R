# Answers with_glmnet.py: one tab-separated request a line, one line in reply, arrays in files.
suppressMessages({ library(glmnet); library(parallel) })
options(warn = -1)
glmnet.control(fdev = 0, devmax = 1)  # A path must not end early.

FORK_SECONDS <- 0.03

# cv.glmnet does not return its folds' fits, so they are noted as it scores them.
noted <- new.env()
invisible(suppressMessages(trace("buildPredmat", quote(assign("folds", outlist, noted)),
                                 where = environment(cv.glmnet), print = FALSE)))

read_problem <- function(path, family, alpha, n, d, n_stored) {
  input <- file(path, "rb")
  on.exit(close(input))
  take <- function(count) readBin(input, "double", count)
  y <- take(n)
  folds <- take(n)  # All 0 unless it is to cross-validate.
  if (n_stored < 0) {
    x <- matrix(take(n * d), n, d)
  } else {
    starts <- take(d + 1)
    rows <- take(n_stored)
    x <- sparseMatrix(i = rows, p = starts, x = take(n_stored), dims = c(n, d), index1 = FALSE)
  }
  list(x = x, y = if (family == "gaussian") y else factor(y), family = family, alpha = alpha,
       folds = if (any(folds > 0)) folds)
}

fit <- function(problem, request) {
  search <- function(...) cv.glmnet(..., foldid = problem$folds, parallel = request$n_cores > 1)
  call <- if (is.null(problem$folds)) glmnet else search
  with_type <- function(...) {
    call(problem$x, problem$y, family = problem$family, alpha = problem$alpha,
         lambda = request$lambda, standardize = FALSE, thresh = request$thresh, maxit = 1e8, ...)
  }
  switch(request$kind,
         covariance = , naive = with_type(type.gaussian = request$kind),
         modified.Newton = with_type(type.logistic = request$kind),
         with_type())
}

# The best time within the budget, then by fold, output and kept lambda the intercept and coef.
timed_fit <- function(problem, request, budget) {
  times <- c()
  while (sum(times) <= budget) {
    start <- Sys.time()
    model <- fit(problem, request)
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  paths <- if (is.null(problem$folds)) list(model) else unclass(noted$folds)
  c(min(times), unlist(lapply(paths, last_coefs, request$n_kept), use.names = FALSE))
}

last_coefs <- function(model, n_kept) {
  if (model$jerr != 0) stop("it gave up with code ", model$jerr)
  outputs <- if (is.list(model$beta)) coef(model) else list(coef(model))
  lapply(outputs, function(one) as.numeric(one[, tail(seq_len(ncol(one)), n_kept)]))
}

# In a fork, because compiled code cannot be interrupted.
fit_within <- function(problem, path, request, limit, budget) {
  has_cores <- requireNamespace("doMC", quietly = TRUE)
  if (request$n_cores > 1 && !has_cores) return("failed: several cores need doMC")
  if (request$n_cores > 1) doMC::registerDoMC(request$n_cores)
  job <- mcparallel(timed_fit(problem, request, budget), silent = TRUE)
  reply <- mccollect(job, wait = FALSE, timeout = limit + 2 * budget + FORK_SECONDS)
  if (is.null(reply)) {
    tools::pskill(job$pid, tools::SIGSTOP)  # So that it starts no more folds.
    folds <- as.integer(system2("pgrep", c("-P", job$pid), stdout = TRUE))
    tools::pskill(c(folds, job$pid), tools::SIGKILL)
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
    if (nrow(problem$x) <= 100 && ncol(problem$x) <= 10) {
      loose <- list(kind = "", thresh = 1e-2, n_kept = 1, n_cores = 1, lambda = c(0.1, 0.01))
      timed_fit(problem, loose, 0)
    }
    reply <- "done"
  } else {
    request <- list(kind = words[3], thresh = numbers[4], n_kept = numbers[7],
                    n_cores = numbers[8], lambda = numbers[-(1:8)])
    reply <- fit_within(problem, words[2], request, numbers[5], numbers[6])
  }
  cat(reply, "\n", sep = "")
  flush(stdout())
}
