# Writes r_values.json, which holds the rows and R's results for them. Run it in this folder.
suppressMessages({library(sandwich); library(survey); library(nnet); library(lmtest)})
set.seed(1)
n <- 180
d <- data.frame(
  region = factor(sample(c("west", "east", "north"), n, TRUE), c("west", "east", "north")),
  dose = round(rnorm(n, 50, 10), 1),
  shift = factor(sample(c("am", "eve", "night", "pm"), n, TRUE)),
  weight = sample(1:4, n, TRUE),
  offset = round(rnorm(n, 0, 0.3), 2),
  firm = sample(1:30, n, TRUE)
)
score <- with(d, c(0, 0.8, -0.5)[region] + 0.05 * (dose - 50) + c(0.3, -0.3, 0, 0.6)[shift])
d$linear <- round(score + rnorm(n, 0, d$dose / 50), 2)
d$logistic <- as.integer(score > rlogis(n))
d$softmax <- max.col(cbind(0, score, -score / 2) - log(rexp(3 * n))) - 1
d$rare <- ifelse(d$shift == "am", 0L, d$logistic)
new <- d[1:4, ]
exact <- glm.control(1e-14, 100)
cases <- list()

add <- function(name, fit, V = vcov(fit), df = Inf, ...) {
  b <- coef(fit)
  wald <- function(pattern) {
    j <- grep(pattern, names(b))
    w <- drop(b[j] %*% solve(V[j, j], b[j]))
    if (is.finite(df)) c(w / length(j), pf(w / length(j), length(j), df, lower.tail = FALSE))
    else c(w, pchisq(w, length(j), lower.tail = FALSE))
  }
  cases[[name]] <<- list(
    coef = unname(b), std_err = unname(sqrt(diag(V))), shift = wald("shift"),
    region_and_dose = wald("region|dose"), ...
  )
}

for (family in c("linear", "logistic")) {
  f <- reformulate(c("region", "dose", "shift"), family)
  fit_to <- function(data, f, w = rep(1, nrow(data))) {
    data$w <- w
    if (family == "linear") lm(f, data, weights = w)
    else glm(f, binomial, data, weights = w, control = exact)
  }
  df_of <- function(df) if (family == "linear") df else Inf
  fits <- list(
    none = fit_to(d, f), precision = fit_to(d, f, d$weight),
    frequency = fit_to(d[rep(1:n, d$weight), ], f)
  )
  for (weights in names(fits)) {
    fit <- fits[[weights]]
    name <- paste(family, weights)
    p <- predict(fit, new, se.fit = TRUE, type = "response")
    add(paste(name, "nonrobust"), fit, df = df_of(df.residual(fit)),
        value = unname(p$fit), value_err = unname(p$se.fit), deviance = deviance(fit))
    for (type in c("HC0", "HC1", "HC2", "HC3"))
      add(paste(name, type), fit, vcovHC(fit, type), df_of(df.residual(fit)))
    firm <- if (weights == "frequency") rep(d$firm, d$weight) else d$firm
    add(paste(name, "cluster"), fit, vcovCL(fit, firm, type = "HC1"), df_of(29))
  }
  for (type in c("linearized", "cluster")) {
    design <- svydesign(if (type == "cluster") ~firm else ~1, weights = ~weight, data = d)
    link <- if (family == "linear") gaussian() else quasibinomial()
    fit <- svyglm(f, design, family = link, control = exact)
    p <- predict(fit, new, type = "response")
    add(paste(family, "sampling", type), fit, df = fit$df.residual,
        value = unname(coef(p)), value_err = c(SE(p)))
    stopifnot(all.equal(c(regTermTest(fit, ~shift)$p), cases[[length(cases)]]$shift[2]))
  }
  other <- transform(d, shift = relevel(shift, "night"))
  add(paste(family, "night"), fit_to(other, f), df = df_of(n - 7))
  add(paste(family, "no intercept"), fit_to(d, update(f, ~ . - 1)), df = df_of(n - 7))
  fit <- fit_to(d, update(f, ~ . + offset(offset)))
  p <- predict(fit, new, se.fit = TRUE)
  add(paste(family, "offset"), fit, df = df_of(n - 7),
      value = unname(p$fit), value_err = unname(p$se.fit))
}

fit <- lm(linear ~ region + dose + shift, d)
cases$intervals <- list(
  mean = unname(predict(fit, new, interval = "confidence", level = 0.9)),
  observation = unname(predict(fit, new, interval = "prediction", level = 0.9)),
  anova = drop1(fit, test = "F")["shift", "F value"]
)
fit <- glm(logistic ~ region + dose + shift, binomial, d, control = exact)
cases$odds_ratios <- unname(exp(confint.default(fit, level = 0.9)))

fit <- glm(rare ~ region + dose + shift, binomial, subset(d, shift != "am"), control = exact)
add("without separated rows", fit, deviance = deviance(fit))
add("without separated rows HC0", fit, vcovHC(fit, "HC0"))

for (weights in c("none", "frequency")) {
  w <- if (weights == "none") rep(1, n) else d$weight
  fit <- multinom(softmax ~ region + dose + shift, d, weights = w, Hess = TRUE, trace = FALSE,
                  reltol = 1e-16, maxit = 1000)
  flat <- list(coefficients = setNames(c(t(coef(fit))), rownames(fit$Hessian)))
  add(paste("softmax", weights, "nonrobust"), flat, solve(fit$Hessian),
      value = unname(predict(fit, new, "probs")), deviance = deviance(fit))
}

lines <- sapply(c(list(rows = as.list(d)), cases), jsonlite::toJSON, digits = I(10), auto_unbox = TRUE)
writeLines(c("{", paste0('"', names(lines), '": ', lines, collapse = ",\n"), "}"), "r_values.json")
