# Writes lines.json: simulated data, and what R says of each call on it.
# Run in this folder, with the packages below: Rscript make_lines.R
suppressMessages(for (name in c("estimatr", "fixest", "sandwich", "nlme", "quantreg", "mcr",
                                "lmodel2", "EnvStats", "jsonlite")) library(name, character.only = TRUE))

set.seed(2)
n <- 90
d <- data.frame(t = 1:n, firm = sample(letters[1:9], n, TRUE, (1:9)^1.5), season = rep(1:3, n / 3))
d$region <- (match(d$firm, letters) + 1) %/% 2
d$x <- round(rlnorm(n, 1.5, 0.5) + match(d$firm, letters) / 3, 4)
d$y <- round(4 + 1.3 * d$x + match(d$firm, letters) %% 4 + rt(n, 5) * sqrt(d$x) / 2, 4)
d$w <- round(runif(n, 0.3, 3), 2)
d$level <- round(0.05 * d$t + as.numeric(arima.sim(list(ar = 0.6), n)), 1)
at <- data.frame(x = c(2, 7, 15), firm = c("i", "c", "f"), w = c(1, 2, 0.5), t = c(3, 50, 99))

cases <- list()
add <- function(verb, options, expect, rtol = 1e-9, x = "x", y = "y") {
  cases[[length(cases) + 1]] <<- list(verb = verb, x = x, y = y, options = options,
                                      expect = lapply(expect, unname), rtol = rtol)
}
tidy_robust <- function(m) list(estimate = coef(m), std_error = m$std.error, p_value = m$p.value,
                                conf_low = m$conf.low)

add("coefficients", list(cluster = "firm"), tidy_robust(lm_robust(y ~ x, d, clusters = firm)))
add("coefficients", list(cluster = "firm", intercept = FALSE), tidy_robust(lm_robust(y ~ 0 + x, d, clusters = firm)))
scaled <- with(d, data.frame(y = y * sqrt(w), one = sqrt(w), x = x * sqrt(w), firm))
add("coefficients", list(cluster = "firm", weights = "w"), tidy_robust(lm_robust(y ~ 0 + one + x, scaled, clusters = firm)))
m <- lm_robust(y ~ I(x - 7), d, clusters = firm)
add("predict", list(cluster = "firm", at = 7), list(fitted_se = m$std.error[1], conf_low = m$conf.low[1]))
for (key in c("firm", "region"))
  add("coefficients", list(within = "firm", cluster = key),
      tidy_robust(lm_robust(y ~ x, d, clusters = d[[key]], fixed_effects = ~firm)), 1e-7)
for (keys in list(c("", "firm"), c("firm", "region"), c("season", "firm"))) {
  m <- feols(as.formula(paste("y ~ x", if (nzchar(keys[1])) paste("|", keys[1]))), d, weights = ~w,
             cluster = keys[2], fixef.rm = "none")
  add("fit", c(if (nzchar(keys[1])) list(within = keys[1]), list(cluster = keys[2], se = "CR1", weights = "w")),
      list(slope_se = se(m)["x"], p_value = pvalue(m)["x"]), 1e-7)
}

m <- lm(y ~ x + factor(season), d, weights = w)
within <- list(within = "season", weights = "w")
add("fit", c(within, stats = "all"), list(slope = coef(m)[2], slope_se = sqrt(vcov(m)[2, 2]), sigma = sigma(m),
                                          df_resid = df.residual(m), aic = AIC(m), bic = BIC(m)))
add("augment", within, list(fitted = fitted(m), leverage = hatvalues(m), student_resid = rstudent(m),
                            cooks_d = cooks.distance(m)))
new <- data.frame(x = at$x, season = c(3, 1, 2), w = at$w)
band <- predict(m, new, interval = "prediction", weights = new$w)
add("predict", c(within, list(at = as.list(new))), list(fitted = band[, 1], pred_low = band[, 2]))
design <- model.matrix(~ x + factor(season, 1:3), new)
for (se in c("HC1", "HC3", "HAC")) {
  v <- if (se == "HAC") NeweyWest(m, 4, prewhite = FALSE) else vcovHC(m, se)
  options <- c(within, se = se, if (se == "HAC") list(lags = 4))
  add("fit", options, list(slope_se = sqrt(v[2, 2])))
  add("predict", c(options, list(at = as.list(new))), list(fitted_se = sqrt(diag(design %*% v %*% t(design)))))
}

m <- gls(level ~ t, d, correlation = corAR1(), control = glsControl(tolerance = 1e-12, msTol = 1e-14))
add("fit", list(method = "ar1"), x = "t", y = "level", rtol = 1e-5,
    list(slope = coef(m)[2], intercept = coef(m)[1], slope_se = sqrt(vcov(m)[2, 2]), sigma = m$sigma,
         intercept_se = sqrt(vcov(m)[1, 1]), rho = coef(m$modelStruct$corStruct, unconstrained = FALSE)))

for (q in c(0.2, 0.5, 0.85)) for (weighted in c(FALSE, TRUE)) {
  table <- coef(summary(rq(y ~ x, q, d, weights = if (weighted) w), se = "nid"))
  add("coefficients", c(list(method = "quantile", quantile = q), if (weighted) list(weights = "w")),
      list(estimate = table[, 1], std_error = table[, 2]), 1e-6)
}

for (ratio in c(0.5, 2)) {
  table <- mcreg(d$x, d$y, error.ratio = 1 / ratio^2, method.reg = "Deming", method.ci = "jackknife")@para
  add("coefficients", list(method = "deming", xerr = 1, yerr = ratio),
      list(estimate = table[, 1], std_error = table[, 2], conf_low = table[, 3]))
}
table <- mcreg(d$x, d$y, method.reg = "PaBa", method.ci = "analytical", slope.measure = "tangent")@para
add("coefficients", list(method = "passing-bablok"), list(estimate = table[, 1]))
# mcr rounds the limits' ranks otherwise than the paper does.
add("fit", list(method = "passing-bablok"), list(slope_low = table[2, 3], slope_high = table[2, 4]), 2e-3)

m <- suppressMessages(lmodel2(log(y) ~ log(x), d))
add("fit", list(method = "sma", logx = TRUE, logy = TRUE),
    list(slope = m$regression.results[3, 3], intercept = m$regression.results[3, 2], p_value = m$P.param,
         slope_low = m$confidence.intervals[3, 4], slope_high = m$confidence.intervals[3, 5], r_squared = m$rsquare))

test <- cor.test(round(d$x), d$level, method = "kendall", exact = FALSE, continuity = TRUE)
d$whole <- round(d$x)
add("fit", list(method = "theil-sen"), list(tau = test$estimate, p_value = test$p.value), x = "whole", y = "level")
d$year <- (d$t + 2) %/% 3
test <- kendallSeasonalTrendTest(level ~ season + year, data = d)
add("fit", list(method = "theil-sen", within = "season"),
    list(slope = test$estimate["slope"], p_value = test$p.value[2]), x = "year", y = "level")

m <- lm(log10(y) ~ log(x), d)
band <- 10^predict(m, at, interval = "prediction")
add("predict", list(logx = TRUE, logy = 10, at = at$x), list(fitted = band[, 1], pred_high = band[, 3],
    fitted_se = band[, 1] * log(10) * predict(m, at, se.fit = TRUE)$se.fit))
m <- lm(y ~ x, d, weights = 1 / x^2)
band <- predict(m, at, interval = "prediction", weights = 1 / at$x^2)
add("predict", list(weights = "1/x^2", at = at$x), list(pred_low = band[, 2]))

each <- t(sapply(split(d, d$region), function(rows) c(coef(summary(lm(y ~ x, rows)))[2, ], nrow(rows) - 2)))
for (adjust in c("fdr", "holm")) add("fit", list(by = "region", adjust = adjust), list(p_adjusted = p.adjust(each[, 4], adjust)))
pairs <- combn(nrow(each), 2)
v <- matrix(each[pairs, 2]^2, 2)
group_df <- matrix(each[pairs, 5], 2)
satterthwaite <- function(v) colSums(v)^2 / colSums(v^2 / group_df)
sxx <- sapply(split(d$x, d$region), function(x) sum((x - mean(x))^2))
min_df <- apply(group_df, 2, min)
df <- satterthwaite(v)
df <- ifelse(min_df < 10, pmin(df, satterthwaite(matrix(1 / sxx[pairs], 2)), 2 * min_df), df)
t <- (each[pairs[1, ], 1] - each[pairs[2, ], 1]) / sqrt(colSums(v))
add("contrasts", list(by = "region", adjust = "fdr"), list(t_value = t, df_resid = df, p_value = p.adjust(2 * pt(-abs(t), df), "fdr")))
stopifnot(min(min_df) < 10)  # so "tukey" uses Holm's adjustment
add("contrasts", list(by = "region", adjust = "tukey"), list(p_value = p.adjust(2 * pt(-abs(t), df), "holm")))

write_json(list(made_with = R.version.string, data = as.list(d), cases = cases), "lines.json",
           digits = I(15), auto_unbox = TRUE)
