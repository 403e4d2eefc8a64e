# Writes panels.json, with fixest's and estimatr's clustered errors: Rscript make_panels.R
library(fixest); library(estimatr); library(jsonlite)
set.seed(1)

simulate <- function(n_firms, n_years, kept) {
  d <- expand.grid(year = 1:n_years, firm = 1:n_firms)
  d$state <- (d$firm - 1) %/% 3
  d$pair <- (d$firm - 1) %/% 2
  d$x <- round(rnorm(n_firms)[d$firm] * (1 + d$year / 3) + rnorm(n_years)[d$year] + rnorm(nrow(d)), 3)
  d$y <- round(0.5 * d$x + rnorm(n_firms)[d$firm] * d$year / 2 + rnorm(n_years)[d$year] * d$state +
                 rnorm(nrow(d)), 3)
  d$w <- round(runif(nrow(d), 0.5, 2), 2)
  d[runif(nrow(d)) < kept, ]
}
data <- list(full = simulate(18, 7, 0.85), sparse = simulate(40, 9, 0.25))
cases <- list()
add <- function(name, set, options, expect, rtol) {
  cases[[length(cases) + 1]] <<- list(name = paste(name, set), data = set, options = options,
                                      expect = expect, rtol = rtol)
}
as_formula <- function(keys) paste(keys, collapse = " + ")

by_fixest <- function(set, within, cluster, weights = NULL) {
  d <- data[[set]]
  model <- feols(as.formula(paste("y ~ x", if (length(within)) paste("|", as_formula(within)))), d,
                 weights = if (length(weights)) d$w else rep(1, nrow(d)), fixef.tol = 1e-11, notes = FALSE)
  table <- coeftable(model, vcov = vcov_cluster(cluster = cluster, vcov_fix = FALSE))
  expect <- list(slope = table["x", 1], slope_se = table["x", 2], p_value = table["x", 4])
  if (!length(within)) expect$intercept_se <- table[1, 2]
  options <- Filter(length, list(within = within, cluster = cluster, weights = weights, se = "CR1"))
  add(paste("CR1", as_formula(within), "by", as_formula(cluster), weights), set, options, expect, 1e-7)
}
by_estimatr <- function(set, within, cluster) {
  d <- data[[set]]
  dummies <- as_formula(paste0("factor(", within, ")"))
  model <- lm_robust(as.formula(paste("y ~ x +", dummies)), d, clusters = d[[cluster]])
  add(paste("CR2", as_formula(within), "by", cluster), set, list(within = within, cluster = cluster),
      list(slope_se = model$std.error[["x"]]), 0.05)
}
both <- c("firm", "year")
for (set in names(data)) {
  for (within in list(NULL, "firm", "year", both))
    for (cluster in list("firm", "state", both)) by_fixest(set, within, cluster)
  by_fixest(set, both, both, "w")
  by_fixest(set, both, "pair", "w")
  for (cluster in c("firm", "year", "state")) by_estimatr(set, both, cluster)
  by_estimatr(set, "year", "firm")
  by_estimatr(set, "pair", "firm")
}
write_json(list(data = data, cases = cases), "panels.json", dataframe = "columns",
           auto_unbox = TRUE, digits = NA, rownames = FALSE)
