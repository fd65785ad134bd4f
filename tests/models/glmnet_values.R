# Prints glmnet_values.json: Rscript glmnet_values.R > glmnet_values.json
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1)

# The same numbers as in test_glmnet.py.
i <- 1:60
x <- sapply(1:4, function(j) j * sin(i * i * j + j) + cos(i))
score <- drop(x %*% c(1, -0.5, 0.3, 0)) + 2 * sin(7 * i * i)
ys <- list(gaussian = 5 + 3 * score, binomial = score > 0, multinomial = (score > -1) + (score > 1))
weights <- 1 + i %% 3

cases <- list(
  lasso = list(alpha = 1),
  net = list(alpha = 0.4),
  ridge = list(alpha = 0),
  raw = list(alpha = 0.4, standardize = FALSE),
  weights = list(alpha = 0.4, weights = weights),
  factors = list(alpha = 0.4, penalty.factor = c(0, 1, 2, 5)),
  limits = list(alpha = 0.4, lower.limits = -0.1, upper.limits = c(0.3, 9, 9, 9)),
  exclude = list(alpha = 0.4, exclude = 2),
  exclude_factors = list(alpha = 0.4, exclude = 2, penalty.factor = c(0, 3, 2, 5))
)
line <- function(name, values) {
  sprintf('"%s": [%s]', name, paste(sprintf("%.10g", values), collapse = ", "))
}
lines <- c()
for (family in names(ys)) for (name in names(cases)) {
  lambda <- if (family == "gaussian") 0.5 else 0.03
  given <- list(x, ys[[family]], family, lambda = lambda, thresh = 1e-22, maxit = 1e7)
  beta <- do.call(glmnet, c(given, cases[[name]]))$beta
  values <- if (is.list(beta)) sapply(beta, as.numeric) else as.numeric(beta)
  lines <- c(lines, line(paste(family, name), values))
}
search <- cv.glmnet(x, ys$gaussian, lambda = 4 * 0.7^(0:19), foldid = 1 + i %% 5, thresh = 1e-22)
for (name in c("cvm", "cvsd", "lambda.min", "lambda.1se")) lines <- c(lines, line(name, search[[name]]))
cat("{\n", paste(lines, collapse = ",\n"), "\n}\n", sep = "")
