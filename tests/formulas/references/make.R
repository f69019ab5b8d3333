# Writes the tables and r.json beside this script: Rscript make.R
# The tables are those of the R packages lme4 (Bates, Maechler, Bolker and Walker) and MASS (Venables
# and Ripley), whose manuals credit those who collected them. CPS1988 is from AER (Kleiber and
# Zeileis, after Bierens and Ginther). It is read from its copy here, since Debian's AER is large.
suppressMessages({library(lme4); library(mgcv); library(jsonlite)})
keep <- function(table, name) write.csv(table, gzfile(paste0(name, ".csv.gz")), row.names = FALSE)
out <- list()

mixed <- function(name, table, formula) {
  data <- get(table)[, all.vars(as.formula(formula))]
  for (column in names(data)) if (is.ordered(data[[column]])) data[[column]] <- factor(data[[column]], ordered = FALSE)
  fit <- suppressMessages(lmer(as.formula(formula), data,
    control = lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-9), calc.derivs = FALSE)))
  parts <- as.data.frame(VarCorr(fit))
  effects <- ranef(fit)[[1]]
  out[[name]] <<- list(table = table, formula = formula, estimate = I(unname(fixef(fit))),
    std_error = I(unname(sqrt(diag(as.matrix(vcov(fit)))))), std = I(parts$sdcor[is.na(parts$var2)]),
    correlation = I(parts$sdcor[!is.na(parts$var2)]), fitted = I(unname(fitted(fit)[1:20])),
    reml = as.numeric(logLik(fit)))
}
keep(sleepstudy, "sleepstudy"); keep(Penicillin, "Penicillin"); keep(Pastes, "Pastes")
keep(Dyestuff2, "Dyestuff2"); keep(InstEval[c("y", "service", "s", "d", "dept")], "InstEval")
mixed("sleepstudy", "sleepstudy", "Reaction ~ Days + (1 + Days | Subject)")
mixed("uncorrelated", "sleepstudy", "Reaction ~ Days + (Days || Subject)")
mixed("singular", "sleepstudy", "Reaction ~ Days + (1 + Days | Subject) + (1 | Days)")
mixed("Penicillin", "Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)")
mixed("Pastes", "Pastes", "strength ~ 1 + (1 | batch/cask)")
mixed("Dyestuff2", "Dyestuff2", "Yield ~ 1 + (1 | Batch)")
mixed("InstEval", "InstEval", "y ~ service + (1 | s) + (1 | d) + (1 | dept)")

generalised <- function(name, formula, theirs, family) {
  fit <- gam(as.formula(theirs), family, get(name), method = "REML")
  fixed <- seq_len(fit$nsdf)
  out[[name]] <<- list(table = name, formula = formula, estimate = unname(coef(fit)[fixed]),
    std_error = unname(sqrt(diag(fit$Vp))[fixed]),
    std = I(unname(sapply(seq_along(fit$sp), function(i) sqrt(fit$smooth[[i]]$S.scale / fit$sp[i])))))
}
keep(cbpp, "cbpp"); keep(VerbAgg[c("r2", "Anger", "Gender", "btype", "situ", "id", "item")], "VerbAgg")
keep(grouseticks[c("TICKS", "YEAR", "cHEIGHT", "BROOD", "LOCATION")], "grouseticks")
generalised("cbpp", "cbind(incidence, size - incidence) ~ C(period) + (1 | herd)",
  'cbind(incidence, size - incidence) ~ period + s(herd, bs = "re")', binomial)
generalised("VerbAgg", "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)",
  'r2 ~ Anger + Gender + btype + situ + s(id, bs = "re") + s(item, bs = "re")', binomial)
generalised("grouseticks", "TICKS ~ C(YEAR) + cHEIGHT + (1 | BROOD) + (1 | LOCATION)",
  'TICKS ~ YEAR + cHEIGHT + s(BROOD, bs = "re") + s(LOCATION, bs = "re")', poisson)

smooth <- function(name, table, data, formula, family, theirs = formula) {
  fit <- gam(as.formula(theirs), family, data, method = "REML")
  rows <- round(seq(1, nrow(data), length.out = 60))
  curve <- predict(fit, data[rows, ], se.fit = TRUE)
  out[[name]] <<- list(table = table, formula = formula, rows = rows - 1, link = as.vector(curve$fit),
    std_error = as.vector(curve$se.fit), edf = I(unname(summary(fit)$edf)))
}
keep(MASS::mcycle, "mcycle")
cps <- read.csv("CPS1988.csv.gz", stringsAsFactors = TRUE)
smooth("mcycle", "mcycle", MASS::mcycle, "accel ~ s(times)", gaussian)
smooth("mcycle, more waves", "mcycle", MASS::mcycle, "accel ~ s(times, k = 20)", gaussian)
smooth("CPS1988", "CPS1988", cps, "wage ~ s(experience) + s(education) + ethnicity", Gamma("log"))
smooth("by group", "CPS1988", cps, "log(wage) ~ ethnicity + s(experience, by = ethnicity)", gaussian)
smooth("tensor", "CPS1988", cps, "log(wage) ~ s(experience, education)", gaussian,
  'log(wage) ~ te(experience, education, bs = "tp")')

write_json(out, "r.json", digits = 9, auto_unbox = TRUE)
