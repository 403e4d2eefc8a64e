# Writes reference.json: simulated data, and what R says about it.
# Run in this folder, with sandwich, lmtest, emmeans and jsonlite: Rscript make_reference.R
suppressMessages({library(sandwich); library(lmtest); library(emmeans); library(jsonlite)})

set.seed(1)
n <- 72
data <- data.frame(g = sample(c("a", "b", "c", "d"), n, TRUE), x = sample(1:14, n, TRUE) / 2)
data$w <- round(runif(n, 0.2, 3), 2)
data$y <- with(data, round(2 + (1 + 0.3 * match(g, letters)) * x + rt(n, 5) * (0.5 + x / 5), 3))
at <- data.frame(x = c(-1, 3.3, 12), w = c(0.5, 1, 4))

one_fit <- function(d, intercept) {
  refit <- function(terms) lm(as.formula(paste("y ~", as.integer(intercept), terms)), d, weights = w)
  m <- refit("+ x")
  s <- summary(m)
  table <- anova(m)
  e <- weighted.residuals(m)
  scaled <- model.matrix(m) * sqrt(d$w)
  covariances <- c(
    list(classical = vcov(m)),
    sapply(c("HC0", "HC1", "HC2", "HC3"), function(type) vcovHC(m, type), simplify = FALSE),
    list(HAC = NeweyWest(m, floor(4 * (nrow(d) / 100)^(2 / 9)), prewhite = FALSE, adjust = FALSE),
         HAC7 = NeweyWest(m, 7, prewhite = FALSE, adjust = FALSE)))
  new <- if (intercept) cbind(1, at$x) else cbind(at$x)
  confidence <- predict(m, at, interval = "confidence", level = 0.9)
  prediction <- predict(m, at, interval = "prediction", level = 0.9, weights = at$w)
  centred <- e - mean(e)
  moment <- function(k) mean(centred^k) / mean(centred^2)^(k / 2)
  delta <- 0.2 / sqrt(vcov(m)["x", "x"])
  critical <- qt(0.975, m$df.residual)
  list(
    fit = list(
      r_squared = s$r.squared, adj_r_squared = s$adj.r.squared, sigma = s$sigma,
      f_value = s$fstatistic[[1]], df_resid = m$df.residual, ssr = table[1, 2], sse = table[2, 2],
      log_lik = c(logLik(m)), aic = AIC(m), bic = BIC(m), x_mean = weighted.mean(d$x, d$w),
      y_mean = weighted.mean(d$y, d$w), sxx = sum(d$w * (d$x - weighted.mean(d$x, d$w))^2)),
    anova = list(df = table$Df, sum_sq = table[[2]], mean_sq = table[[3]],
                 f_value = table[[4]], p_value = table[[5]]),
    coefficients = lapply(covariances, function(v) {
      test <- coeftest(m, v)
      limits <- coefci(m, vcov. = v, level = 0.9)
      list(estimate = test[, 1], std_error = test[, 2], t_value = test[, 3], p_value = test[, 4],
           conf_low = limits[, 1], conf_high = limits[, 2])
    }),
    fitted_se = lapply(covariances, function(v) sqrt(diag(new %*% v %*% t(new)))),
    predict = list(fitted = confidence[, 1], conf_low = confidence[, 2], conf_high = confidence[, 3],
                   pred_low = prediction[, 2], pred_high = prediction[, 3]),
    augment = list(fitted = fitted(m), resid = resid(m), std_resid = rstandard(m),
                   student_resid = rstudent(m), leverage = hatvalues(m), cooks_d = cooks.distance(m)),
    diagnose = list(
      curvature_p = anova(m, refit("+ x + I(x^2)"))[2, 6],
      lack_of_fit_p = anova(m, refit("+ factor(x)"))[2, 6],
      breusch_pagan_p = bptest(I(y * sqrt(w)) ~ 0 + scaled, ~x, data = d)$p.value[[1]],
      durbin_watson = dwtest(I(y * sqrt(w)) ~ 0 + scaled, data = d)$statistic[[1]],
      autocorrelation_p = bgtest(I(y * sqrt(w)) ~ 0 + scaled, data = d)$p.value[[1]],
      jarque_bera_p = pchisq(nrow(d) / 6 * (moment(3)^2 + (moment(4) - 3)^2 / 4), 2, lower.tail = FALSE),
      outlier_p = min(1, nrow(d) * 2 * pt(-max(abs(rstudent(m))), m$df.residual - 1)),
      max_leverage = max(hatvalues(m)), max_cooks_d = max(cooks.distance(m))),
    power = list(noncentrality = delta,
                 power = pt(-critical, m$df.residual, delta) + pt(critical, m$df.residual, delta, FALSE)))
}

across_groups <- function(d, intercept) {
  single <- lm(y ~ x, d, weights = w)
  parallel <- lm(if (intercept) y ~ g + x else y ~ 0 + x, d, weights = w)
  separate <- lm(if (intercept) y ~ g * x else y ~ 0 + x:g, d, weights = w)
  slopes <- anova(parallel, separate)
  shifts <- if (intercept) anova(single, parallel)[2, 5:6] else c(NA, NA)
  trends <- emtrends(separate, "g", "x", data = d, nesting = NULL, delta.var = 1)
  list(
    compare = list(
      common_slope = coef(parallel)[["x"]], common_slope_se = sqrt(vcov(parallel)["x", "x"]),
      f_value = slopes[2, 5], df_num = slopes[2, 3], df_resid = slopes[2, 1], p_value = slopes[2, 6],
      shift_f_value = shifts[[1]], shift_p_value = shifts[[2]]),
    contrasts = sapply(c("holm", "tukey", "none"), simplify = FALSE, function(adjust)
      setNames(as.list(summary(pairs(trends, adjust = adjust)))[2:6],
               c("slope_diff", "std_error", "df_resid", "t_value", "p_value"))))
}

models <- list()
for (weighted in c(FALSE, TRUE)) for (intercept in c(TRUE, FALSE)) {
  d <- if (weighted) data else transform(data, w = 1)
  given <- at
  if (!weighted) at$w <- 1
  models[[length(models) + 1]] <- c(
    list(weighted = weighted, intercept = intercept,
         groups = lapply(split(d, d$g), one_fit, intercept)),
    across_groups(d, intercept))
  at <- given
}
write_json(list(made_with = R.version.string, data = as.list(data), at = as.list(at), models = models),
           "reference.json", digits = I(15), auto_unbox = TRUE, na = "null")
