// Derives Winograd's matrices for F(m, r) along one axis: y = A^T [(G g) . (B^T d)] gives m outputs
// of a filter g with r taps from m + r - 1 inputs d, in as many multiplications.
#pragma once

#include <cstdint>
#include <vector>

namespace tilefold::impl {

// It is always in lowest terms, with a positive denominator.
class Rational {
 public:
  Rational(int64_t numerator = 0, int64_t denominator = 1);

  int64_t numerator() const { return numerator_; }
  int64_t denominator() const { return denominator_; }
  float to_float() const { return float(double(numerator_) / double(denominator_)); }
  bool operator==(const Rational&) const = default;

  friend Rational operator+(const Rational& a, const Rational& b);
  friend Rational operator-(const Rational& a);
  friend Rational operator*(const Rational& a, const Rational& b);
  friend Rational operator/(const Rational& a, const Rational& b);

 private:
  int64_t numerator_;
  int64_t denominator_;
};

using Matrix = std::vector<std::vector<Rational>>;

Matrix transposed(const Matrix& matrix);
double squares(const std::vector<Rational>& row);  // Gives the sum of the row's squares.

struct WinogradMatrices {
  Matrix input;       // B^T
  Matrix weights;     // G, which has all the divisions.
  Matrix output;      // A^T
  int64_t scale = 1;  // They give y times this.
};

// m + r - 1 must be 1, 4, 5, 6 or 8. `whole` matrices, for 4 or 6 with r = 3, hold only integers,
// so small that both axes together take 8-bit inputs and weights to 16 bits.
WinogradMatrices winograd_matrices(int outputs, int taps, bool whole = false);

// Gives how many times larger they make the error of a sum in the transformed domain.
double rounding_gain(const WinogradMatrices& matrices);

// Gives the products' sum of squares over one output's mean square, on uncorrelated data and
// weights.
double product_energy(const WinogradMatrices& matrices);

}  // namespace tilefold::impl
