# Writes r.json from the tables beside it: `Rscript make.R`, in this folder.
#
# insurance.csv is MASS's Insurance (Baxter, Coutts and Ross, 1980), and housing.csv its housing
# (Madsen, 1976), both from Venables and Ripley's Modern Applied Statistics with S. nmes1988.csv.gz
# has seven columns of AER's NMES1988 (Deb and Trivedi, 1997; Kleiber and Zeileis, 2008).
library(MASS)

# Text levels in the order of their bytes, so that the first is the same as natfit's.
invisible(Sys.setlocale("LC_COLLATE", "C"))
read <- function(name) read.csv(name, stringsAsFactors = TRUE)
exact <- glm.control(epsilon = 1e-13, maxit = 100)

figures <- function(fit, ...) {
  table <- coef(summary(fit))
  list(name = rownames(table), estimate = unname(table[, 1]), std_error = unname(table[, 2]),
       log_likelihood = as.numeric(logLik(fit)), ...)
}

insurance <- read("insurance.csv")
claims <- glm(Claims ~ factor(District) + Group + Age + offset(log(Holders)), poisson, insurance,
              control = exact)

visits <- glm.nb(visits ~ hospital + chronic + school + health + gender + insurance,
                 read("nmes1988.csv.gz"), control = exact)

housing <- read("housing.csv")
housing$Sat <- ordered(housing$Sat, c("Low", "Medium", "High"))
satisfaction <- polr(Sat ~ Infl + Type + Cont, housing, Freq, Hess = TRUE,
                     control = list(reltol = 1e-14))

jsonlite::write_json(
  list(version = paste(R.version.string, "with MASS", packageVersion("MASS")),
       insurance = figures(claims),
       nmes1988 = figures(visits, theta = visits$theta),
       housing = figures(satisfaction, fitted = unname(fitted(satisfaction)[1, ]))),
  "r.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
