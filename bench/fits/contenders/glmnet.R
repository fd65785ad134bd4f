# Answers with_glmnet.py: one tab-separated request a line, one line in reply, arrays in files.
suppressMessages({ library(glmnet); library(parallel) })
options(warn = -1)
glmnet.control(fdev = 0, devmax = 1)  # A path must not end early.

FORK_SECONDS <- 0.03

read_problem <- function(path, family, alpha, n, d, n_stored) {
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
  list(x = x, y = if (family == "gaussian") y else factor(y), family = family, alpha = alpha)
}

fit <- function(problem, request) {
  with_type <- function(...) {
    glmnet(problem$x, problem$y, family = problem$family, alpha = problem$alpha,
           lambda = request$lambda, standardize = FALSE, thresh = request$thresh, maxit = 1e8, ...)
  }
  switch(request$kind,
         covariance = , naive = with_type(type.gaussian = request$kind),
         modified.Newton = with_type(type.logistic = request$kind),
         with_type())
}

# The best time within the budget, then by output and kept lambda the intercept and coef.
timed_fit <- function(problem, request, budget) {
  times <- c()
  while (sum(times) <= budget) {
    start <- Sys.time()
    model <- fit(problem, request)
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  if (model$jerr != 0) stop("it gave up with code ", model$jerr)
  outputs <- if (is.list(model$beta)) coef(model) else list(coef(model))
  kept <- tail(seq_along(request$lambda), request$n_kept)
  c(min(times), unlist(lapply(outputs, function(one) as.numeric(one[, kept])), use.names = FALSE))
}

# In a fork, because compiled code cannot be interrupted.
fit_within <- function(problem, path, request, limit, budget) {
  job <- mcparallel(timed_fit(problem, request, budget), silent = TRUE)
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
    if (nrow(problem$x) <= 100 && ncol(problem$x) <= 10) {
      timed_fit(problem, list(kind = "", thresh = 1e-2, n_kept = 1, lambda = 0.01), 0)
    }
    reply <- "done"
  } else {
    request <- list(kind = words[3], thresh = numbers[4], n_kept = numbers[7],
                    lambda = numbers[-(1:7)])
    reply <- fit_within(problem, words[2], request, numbers[5], numbers[6])
  }
  cat(reply, "\n", sep = "")
  flush(stdout())
}
